"""Writes the contents of one backend library, or the templates that libThor embeds."""

from __future__ import annotations

import argparse
import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import nvrtc, sources


def define_headers(*folders: str) -> str:
    rows = [f'    {{"{name}", R"header({text})header"}},\n' for name, text in sources.headers(*folders).items()]
    return (
        f'constexpr char kCommonDigest[] = "{sources.common_digest()}";\n'
        f"constexpr ThorHeader kHeaders[] = {{\n{''.join(rows)}}};\n"
    )


def write_host(output: Path, architectures: list[int]) -> None:
    built = ", ".join(map(str, sorted(architectures)))
    output.write_text(
        '#include "cuda/backends/embedded.h"\n\n'
        f"{define_headers('common', 'generic')}\n"
        "const thor::cuda::Embedded& thor::cuda::embedded() {\n"
        f"  static const auto& all = *new Embedded{{kCommonDigest, kHeaders, {{{built}}}}};\n"
        "  return all;\n"
        "}\n",
        encoding="utf-8",
    )


def write_backend(folder: Path, sm: int, cache: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cache.mkdir(parents=True, exist_ok=True)
    headers = sources.headers("common", "generic", f"sm{sm}")
    instances = sources.instances("common", f"sm{sm}")

    def build(instance: sources.Instance) -> nvrtc.Binary:
        return nvrtc.compile_kernel(sources.source(instance, headers), instance.kernel, sm, cache)

    # The build runs the architectures side by side already.
    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
        binaries = list(pool.map(build, instances))

    images, rows = bytearray(), []
    for instance, (cubin, ptx) in zip(instances, binaries, strict=True):
        place = f"kImageBytes + {len(images)}, {len(cubin)}, {len(ptx)}"
        rows.append(f'    {{"{instance.kernel}", {place}, {zlib.adler32(cubin + ptx)}u}},\n')
        images += cubin + ptx + b"\0"
    (folder / "images.bin").write_bytes(images)

    # A compiler would take seconds over the same bytes as an array.
    path = json.dumps(str(folder / "images.bin"), ensure_ascii=False)
    (folder / "contents.inc").write_text(
        f'asm(R"(.pushsection .rodata\nkImageBytes: .incbin {path}\n.popsection)");\n'
        f'extern "C" [[gnu::visibility("hidden")]] const char kImageBytes[{len(images)}];\n'
        f"constexpr ThorImage kImages[] = {{\n{''.join(rows)}}};\n"
        f"{define_headers(f'sm{sm}')}",
        encoding="utf-8",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    host = commands.add_parser("host")
    host.add_argument("output", type=Path)
    host.add_argument("architectures", type=int, nargs="*")
    host.set_defaults(write=write_host)
    backend = commands.add_parser("backend")
    backend.add_argument("folder", type=Path)
    backend.add_argument("sm", type=int)
    backend.add_argument("cache", type=Path)
    backend.set_defaults(write=write_backend)
    arguments = vars(parser.parse_args())
    arguments.pop("write")(**arguments)


if __name__ == "__main__":
    main()
