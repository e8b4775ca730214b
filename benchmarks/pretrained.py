"""Four pretrained models from Hugging Face, with real text and photographs to give them."""

from __future__ import annotations

from typing import Any

#: The repository of each, and the class in `transformers` that loads it.
MODELS = {
    "gpt2": ("openai-community/gpt2", "AutoModelForCausalLM"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "resnet50": ("microsoft/resnet-50", "AutoModelForImageClassification"),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
}
PROMPT = "The best way to make a program faster is"
_PASSAGE_TOKENS = 128
_SENTENCES, _SENTENCE_TOKENS = 8, 64
_IMAGE_SIZE = 224
#: The mean and the deviation of each colour, as each model was trained.
_COLOURS = {"resnet50": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), "vit": ((0.5,) * 3, (0.5,) * 3)}


def load(name: str, kind: str | None = None, **options: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    repository, usual_kind = MODELS[name]
    return getattr(transformers, kind or usual_kind).from_pretrained(repository, **options).eval()


def tokenizer(name: str) -> Any:
    import transformers

    return transformers.AutoTokenizer.from_pretrained(MODELS[name][0])


def paragraphs(topic: str) -> list[str]:
    """The prose of a chapter of Python's language reference, such as "types"."""
    from pydoc_data.topics import topics

    found = (" ".join(paragraph.split()) for paragraph in topics[topic].split("\n\n"))
    return [paragraph for paragraph in found if paragraph[:1].isupper() and len(paragraph) > 100]


def encode(sentences: list[str]) -> dict[str, Any]:
    """For MiniLM. The shorter ones are padded."""
    options = {"padding": "max_length", "truncation": True, "max_length": _SENTENCE_TOKENS, "return_tensors": "pt"}
    return dict(tokenizer("minilm")(sentences, **options))


def inputs(name: str) -> dict[str, Any]:
    """A passage of 128 tokens, eight paragraphs cut or padded to 64, or two photographs."""
    if name == "gpt2":
        options = {"truncation": True, "max_length": _PASSAGE_TOKENS, "return_tensors": "pt"}
        return dict(tokenizer(name)(" ".join(paragraphs("objects")), **options))
    return encode(paragraphs("types")[:_SENTENCES]) if name == "minilm" else {"pixel_values": _photographs(name)}


def _photographs(name: str) -> Any:
    import torch
    from sklearn.datasets import load_sample_images

    pixels = torch.stack([torch.tensor(image) for image in load_sample_images().images]).permute(0, 3, 1, 2) / 255
    height, width = pixels.shape[2:]
    square = pixels.narrow(3, (width - height) // 2, height)
    resized = torch.nn.functional.interpolate(square, _IMAGE_SIZE, mode="bilinear", antialias=True)
    mean, deviation = (torch.tensor(values).view(3, 1, 1) for values in _COLOURS[name])
    return ((resized - mean) / deviation).contiguous()
