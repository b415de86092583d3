#include "fusion/schedule.h"

namespace tf1train::fusion {
namespace {

// A term that a later pass needs again is computed again, if that costs no more than this and reads
// only one large array.
constexpr int kCheap = 4;

class Scheduler {
 public:
  Scheduler(const std::vector<Term>& terms, const std::vector<int>& outputs)
      : terms_(terms), states_(terms.size()) {
    for (const int output : outputs) states_[output].is_needed = states_[output].is_stored = true;
    for (int t = terms.size(); t-- > 0;) {
      const Term::Kind kind = terms[t].kind;
      State& state = states_[t];
      if (!state.is_needed) continue;
      for (const int operand : terms[t].operands) states_[operand].is_needed = true;
      if (kind == Term::kView) states_[terms[t].operands[0]].is_stored = true;
      if (kind != Term::kView && kind != Term::kMap) state.is_stored = true;
      state.is_done = kind == Term::kInput || kind == Term::kConstant;
    }
  }

  // Small passes come first, so that as much as possible is ready for each large one.
  std::vector<Pass> run() {
    for (std::vector<int> ready = ready_results(); !ready.empty(); ready = ready_results()) {
      int64_t count = INT64_MAX;
      for (const int t : ready) count = std::min(count, extent(t));
      passes_.push_back({count});
      std::vector<int> taken;
      for (const int t : ready) {
        if (extent(t) == count && admit(t)) taken.push_back(t);
      }
      for (const int t : taken) visit(t);
      for (const int t : taken) states_[t].is_done = true;
    }
    return std::move(passes_);
  }

 private:
  struct State {
    bool is_needed = false, is_stored = false;
    bool is_done = false;      // It is in memory.
    bool is_at_hand = false;   // The next pass can read or compute it.
    int visited_in = -1;       // A pass.
    int pass = -1, entry = 0;  // Where it was first computed.
  };

  // The terms that must be stored, and that the next pass could compute.
  std::vector<int> ready_results() {
    const auto is_done = [&](int t) { return states_[t].is_done; };
    const auto is_at_hand = [&](int t) { return states_[t].is_at_hand; };
    std::vector<int> ready;
    for (size_t t = 0; t < terms_.size(); ++t) {
      State& state = states_[t];
      const Term::Kind kind = terms_[t].kind;
      const std::vector<int>& operands = terms_[t].operands;
      if (state.is_done) state.is_at_hand = true;
      if (state.is_done || !state.is_needed) continue;
      if (kind == Term::kView || kind == Term::kWhole) {
        state.is_at_hand = std::all_of(operands.begin(), operands.end(), is_done);
      } else if (std::all_of(operands.begin(), operands.end(), is_at_hand)) {
        state.is_at_hand = kind == Term::kMap;
        if (state.is_stored) ready.push_back(t);
      }
      if (kind == Term::kWhole) state.is_done = state.is_at_hand;
    }
    return ready;
  }

  int64_t extent(int t) const { return terms_[terms_[t].operands[0]].count; }

  bool admit(int t) {
    const Term& term = terms_[t];
    Cuts cuts = term.kind == Term::kMap ? term.cuts
                                        : all_of(terms_[term.operands[0]].cuts, term.access.cuts());
    cuts = all_of(cuts, passes_.back().cuts);
    if (!can_nest(cuts)) return false;
    passes_.back().cuts = std::move(cuts);
    return true;
  }

  void visit(int t) {
    State& state = states_[t];
    const int pass = passes_.size() - 1;
    if (state.visited_in == pass) return;
    state.visited_in = pass;
    if (state.pass >= 0 && !state.is_done && !is_cheap(t)) {
      passes_[state.pass].entries[state.entry].is_stored = state.is_stored = state.is_done = true;
    }
    std::vector<Pass::Entry>& entries = passes_.back().entries;
    if (state.is_done || terms_[t].kind == Term::kView) return entries.push_back({t, true, false});
    for (const int operand : terms_[t].operands) visit(operand);
    if (state.pass < 0) {
      state.pass = pass;
      state.entry = entries.size();
    }
    entries.push_back({t, false, state.is_stored});
  }

  bool is_cheap(int root) const {
    int cost = 0, array = -1;
    for (std::vector<int> open{root}; !open.empty() && cost <= kCheap;) {
      const int t = open.back();
      const Term& term = terms_[t];
      open.pop_back();
      if (term.kind == Term::kMap && !states_[t].is_done) {
        cost += term.function->cost;
        open.insert(open.end(), term.operands.begin(), term.operands.end());
      } else if (term.kind != Term::kView || extent(t) >= term.count) {
        if (array >= 0 && array != t) return false;
        array = t;
      }
    }
    return cost <= kCheap;
  }

  const std::vector<Term>& terms_;
  std::vector<State> states_;
  std::vector<Pass> passes_;
};

}  // namespace

std::vector<Pass> schedule(const std::vector<Term>& terms, const std::vector<int>& outputs) {
  return Scheduler(terms, outputs).run();
}

}  // namespace tf1train::fusion
