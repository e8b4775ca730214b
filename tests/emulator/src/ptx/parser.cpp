#include <bit>
#include <cctype>
#include <charconv>
#include <string>

#include "fault.h"
#include "ptx/syntax.h"

namespace thor::emulator::ptx {
namespace {

using Form = Operand::Form;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

/// A token is a word (dots and `::` included), a quoted string or one mark.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { next(); }

  std::string_view peek() const { return token_; }

  std::string_view next() {
    const std::string_view taken = token_;
    skip_blanks();
    const size_t start = position_;
    if (at("\"")) {
      ++position_;
      skip_past("\"");
    } else if (position_ < text_.size() && is_word_character(text_[position_])) {
      read_word();
    } else if (position_ < text_.size()) {
      ++position_;
    }
    token_ = text_.substr(start, position_ - start);
    return taken;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse();
  }

  /// For the directives that end with their line.
  void skip_line() {
    skip_past("\n");
    next();
  }

  void skip_through(std::string_view token) {
    while (!accept(token)) {
      if (next().empty()) refuse();
    }
  }

  [[noreturn]] void refuse() const {
    const size_t start = text_.rfind('\n', token_.data() - text_.data()) + 1;
    const std::string line(text_.substr(start, text_.find('\n', start) - start));
    fail(Result::InvalidPtx, "unknown PTX at '%s' in: %s", std::string(token_).c_str(), line.c_str());
  }

 private:
  bool at(std::string_view prefix) const { return text_.substr(position_).starts_with(prefix); }

  void skip_past(std::string_view end) {
    const size_t found = text_.find(end, position_);
    position_ = found == std::string_view::npos ? text_.size() : found + end.size();
  }

  void skip_blanks() {
    while (position_ < text_.size()) {
      if (text_[position_] <= ' ') {
        ++position_;
      } else if (at("//")) {
        skip_past("\n");
      } else if (at("/*")) {
        skip_past("*/");
      } else {
        return;
      }
    }
  }

  void read_word() {
    const bool is_directive = text_[position_++] == '.';  // `.reg.b32` is two directives.
    while (position_ < text_.size()) {
      if (is_word_character(text_[position_]) && (!is_directive || text_[position_] != '.')) {
        ++position_;
      } else if (at("::")) {
        position_ += 2;
      } else {
        return;
      }
    }
  }

  std::string_view text_;
  std::string_view token_;
  size_t position_ = 0;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {}

  Module module() {
    Module module;
    while (!tokens_.peek().empty()) {
      if (tokens_.accept(".version")) {
        const std::string_view version = tokens_.next();
        module.version = leading_number(version) * 10 + leading_number(version.substr(version.find('.') + 1));
      } else if (tokens_.accept(".target")) {
        if (!tokens_.peek().starts_with("sm_")) tokens_.refuse();
        module.target = leading_number(tokens_.peek().substr(3));
        module.exact_target = tokens_.peek().ends_with('a');
        tokens_.skip_line();
      } else if (tokens_.accept(".address_size")) {
        tokens_.expect("64");
      } else if (tokens_.peek() == ".entry" || tokens_.peek() == ".func") {
        function(module.functions);
      } else if (!skip_annotation() && !skip_linkage()) {
        declaration(module.variables);
      }
    }
    return module;
  }

 private:
  bool skip_linkage() { return tokens_.accept(".visible") || tokens_.accept(".extern") || tokens_.accept(".weak"); }

  bool skip_annotation() {
    if (tokens_.peek() == ".loc" || tokens_.peek() == ".file") {
      tokens_.skip_line();
    } else if (tokens_.accept(".pragma")) {
      tokens_.skip_through(";");
    } else if (tokens_.accept(".section")) {
      tokens_.skip_through("}");
    } else {
      return false;
    }
    return true;
  }

  void function(std::vector<Function>& functions) {
    Function function;
    function.is_kernel = tokens_.next() == ".entry";
    function.results = parameters();
    function.name = tokens_.next();
    function.parameters = parameters();
    while (!tokens_.accept("{")) {
      if (tokens_.accept(";")) return;
      if (tokens_.accept(".maxntid")) {
        function.most_threads = product();
      } else if (tokens_.accept(".reqntid")) {
        function.required_threads = product();
      } else if (tokens_.accept(".minnctapersm") || tokens_.accept(".maxnreg")) {
        integer();
      } else if (!tokens_.accept(".noreturn") && !skip_annotation()) {
        tokens_.refuse();
      }
    }
    function.body = scope();
    functions.push_back(std::move(function));
  }

  uint32_t product() {
    uint32_t result = integer();
    while (tokens_.accept(",")) result *= integer();
    return result;
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (!tokens_.accept("(")) return list;
    while (!tokens_.accept(")")) {
      list.push_back(declarator(specifiers()));
      tokens_.accept(",");
    }
    return list;
  }

  Variable specifiers() {
    Variable variable;
    const std::optional<Space> space = space_named(tokens_.peek().substr(1));
    if (!space) tokens_.refuse();
    variable.space = *space;
    tokens_.next();
    bool describes_pointee = false;
    while (tokens_.peek().starts_with('.')) {
      const std::string_view word = tokens_.peek().substr(1);
      const std::optional<Type> type = type_named(word);
      if (!type && word != "align" && word != "ptr" && !space_named(word)) tokens_.refuse();
      tokens_.next();
      if (type) variable.type = *type;
      if (word == "ptr") describes_pointee = true;
      const uint32_t alignment = word == "align" ? integer() : type ? type->bytes : 1;
      if (!describes_pointee) variable.alignment = std::max(variable.alignment, alignment);
    }
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = tokens_.next();
    if (tokens_.accept("<")) {
      variable.family = integer();
      tokens_.expect(">");
    }
    while (tokens_.accept("[")) {
      variable.elements *= tokens_.peek() == "]" ? 0 : integer();
      tokens_.expect("]");
    }
    if (tokens_.accept("=")) {
      Operand value = operand();
      variable.initializer = value.form == Form::List ? std::move(value.parts) : std::vector{value};
      if (variable.elements == 0) variable.elements = variable.initializer.size();
    }
    return variable;
  }

  void declaration(std::vector<Variable>& variables) {
    const Variable common = specifiers();
    do variables.push_back(declarator(common));
    while (tokens_.accept(","));
    tokens_.expect(";");
  }

  Scope scope() {
    Scope result;
    while (!tokens_.accept("}")) {
      if (tokens_.accept(";") || skip_annotation()) continue;
      if (tokens_.peek().empty()) tokens_.refuse();
      if (tokens_.peek().starts_with('.')) {
        declaration(result.variables);
      } else {
        result.items.push_back(item());
      }
    }
    return result;
  }

  Scope::Item item() {
    Scope::Item item;
    if (tokens_.accept("{")) {
      item.nested.push_back(scope());
      return item;
    }
    const char* start = tokens_.peek().data();
    if (tokens_.accept("@")) item.statement.guard = operand();
    const std::string_view word = tokens_.next();
    if (tokens_.accept(":")) {
      item.label = word;
      return item;
    }
    item.statement.opcode = word;
    if (tokens_.peek() != ";") {
      item.statement.operands.reserve(4);
      do item.statement.operands.push_back(operand());
      while (tokens_.accept(","));
    }
    item.statement.text = {start, static_cast<size_t>(tokens_.peek().data() - start)};
    tokens_.expect(";");
    return item;
  }

  Operand operand() {
    if (tokens_.accept("{")) return list("}");
    if (tokens_.accept("(")) return list(")");
    if (tokens_.accept("[")) {
      Operand address = operand();
      address.form = Form::Address;
      tokens_.expect("]");
      return address;
    }
    if (tokens_.peek().empty()) tokens_.refuse();
    if (tokens_.peek() == "-" || is_digit(tokens_.peek().front())) return number();
    Operand name;
    name.negated = tokens_.accept("!");
    name.name = tokens_.next();
    if (tokens_.accept("+") || tokens_.peek() == "-") name.value = integer();
    if (tokens_.accept("|")) return {.form = Form::Pair, .parts = {name, operand()}};
    return name;
  }

  Operand list(std::string_view closer) {
    Operand list{.form = Form::List};
    while (!tokens_.accept(closer)) {
      list.parts.push_back(operand());
      tokens_.accept(",");
    }
    return list;
  }

  Operand number() {
    const bool negative = tokens_.accept("-");
    const std::string_view digits = tokens_.peek();
    if (digits.empty() || !is_digit(digits.front())) tokens_.refuse();
    tokens_.next();
    const int prefix = digits.size() > 2 && digits[0] == '0' ? std::tolower(digits[1]) : 0;
    const auto after_prefix = [&](int base) { return leading_number(digits.substr(2), base); };
    if (prefix == 'f') return {.form = Form::Single, .value = after_prefix(16) ^ (uint64_t{negative} << 31)};
    if (prefix == 'd') return {.form = Form::Double, .value = after_prefix(16) ^ (uint64_t{negative} << 63)};
    if (digits.find('.') != std::string_view::npos) {
      const double magnitude = std::stod(std::string(digits));
      return {.form = Form::Double, .value = std::bit_cast<uint64_t>(negative ? -magnitude : magnitude)};
    }
    const uint64_t magnitude = prefix == 'x'   ? after_prefix(16)
                               : prefix == 'b' ? after_prefix(2)
                                               : leading_number(digits, digits.front() == '0' ? 8 : 10);
    return {.form = Form::Integer, .value = negative ? -magnitude : magnitude};
  }

  uint64_t integer() { return number().value; }

  Tokens tokens_;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text).module(); }

uint64_t leading_number(std::string_view text, int base) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

uint64_t literal_bits(const Operand& literal, Type type) {
  if (literal.form == Form::Single && type.kind == Kind::F64)
    return std::bit_cast<uint64_t>(static_cast<double>(std::bit_cast<float>(static_cast<uint32_t>(literal.value))));
  if (literal.form == Form::Double && type.kind == Kind::F32)
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
  if (literal.form != Form::Integer && literal.form != Form::Single && literal.form != Form::Double)
    fail(Result::InvalidPtx, "unknown PTX: '%s' stands where a number should", std::string(literal.name).c_str());
  return type.kind == Kind::Predicate ? literal.value != 0 : literal.value;
}

}  // namespace thor::emulator::ptx
