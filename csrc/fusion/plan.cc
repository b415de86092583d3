#include "fusion/plan.h"

namespace tf1train::fusion {
namespace {

constexpr int64_t kMostInArena = 2048;
constexpr size_t kMostDonors = 6;

// A pass, and an entry in it.
using Moment = std::pair<size_t, size_t>;
constexpr Moment kNever{SIZE_MAX, 0};

struct Life {
  Moment birth = kNever;
  Moment last_use{0, 0};
  bool is_used = false;
};

// When each term's memory is first written and last used. A block may be written over by the very
// function that last reads it, but what a view reads is needed until the end of the pass.
std::vector<Life> lives_of(const std::vector<Term>& terms, const std::vector<Pass>& passes) {
  std::vector<Life> lives(terms.size());
  const auto use = [&](int t, Moment now) {
    lives[t].last_use = std::max(lives[t].last_use, now);
    lives[t].is_used = true;
  };
  for (size_t p = 0; p < passes.size(); ++p) {
    const Moment start{p, 0}, end{p, SIZE_MAX};
    for (size_t i = 0; i < passes[p].entries.size(); ++i) {
      const auto [t, is_read, is_stored] = passes[p].entries[i];
      const Term& term = terms[t];
      const Moment now{p, i + 1};
      if (term.kind == Term::kView) use(term.operands[0], end);
      if (is_read) continue;
      for (const int operand : term.operands) use(operand, now);
      if (!is_stored) continue;
      const int written = term.kind == Term::kPart ? term.whole : t;
      lives[written].birth = std::min(lives[written].birth, term.kind == Term::kMap ? now : start);
      use(written, now);
    }
  }
  return lives;
}

}  // namespace

Plan::Plan(const Formula& formula, const std::vector<int>& outputs)
    : homes(formula.terms().size()) {
  const std::vector<Term>& terms = formula.terms();
  const std::vector<Pass> passes = schedule(terms, outputs);
  std::vector<Life> lives = lives_of(terms, passes);
  for (const int output : outputs) lives[output] = {lives[output].birth, kNever, true};
  stages.reserve(passes.size());
  for (const Pass& pass : passes) stages.push_back({Loop(formula.kernels(), terms, pass)});

  std::vector<int> donors, born;
  for (size_t t = 0; t < terms.size(); ++t) {
    const Term& term = terms[t];
    const bool is_output = lives[t].last_use == kNever;
    if (!lives[t].is_used) continue;
    if (term.kind == Term::kInput) {
      homes[t] = {Home::kInput, term.input};
    } else if (term.kind == Term::kConstant) {
      homes[t] = {Home::kConstants, int64_t(constants.size())};
      constants.insert(constants.end(), term.values.begin(), term.values.end());
      continue;
    } else if (lives[t].birth == kNever) {
      continue;
    } else if (!is_output && term.count <= kMostInArena) {
      homes[t] = {Home::kArena, arena_floats};
      arena_floats += cpu::ceil_div(term.count, kLine) * kLine;
      continue;
    } else {
      homes[t] = {Home::kTensor, tensor_count++, term.count, term.is_bool};
      born.push_back(t);
      if (!is_output) stages[lives[t].last_use.first].deaths.push_back(t);
    }
    if (!is_output && !term.is_bool) donors.push_back(t);
  }

  // The earliest have the least choice, and what was last used is most likely to be in cache.
  std::sort(born.begin(), born.end(),
            [&](int a, int b) { return lives[a].birth < lives[b].birth; });
  std::sort(donors.begin(), donors.end(),
            [&](int a, int b) { return lives[a].last_use > lives[b].last_use; });
  for (const int t : born) {
    Birth birth{t};
    for (const int donor : donors) {
      const bool fits = donor != t && terms[donor].count == terms[t].count && !terms[t].is_bool;
      if (fits && lives[donor].last_use <= lives[t].birth) birth.donors.push_back(donor);
      if (birth.donors.size() == kMostDonors) break;
    }
    stages[lives[t].birth.first].births.push_back(std::move(birth));
  }
}

}  // namespace tf1train::fusion
