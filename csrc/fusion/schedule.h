// Decides which terms go through memory, and which are computed together in one pass over the data.
#pragma once

#include "fusion/formula.h"

namespace tf1train::fusion {

struct Pass {
  int64_t count;  // Of the elements that it goes over.
  Cuts cuts;

  struct Entry {
    int term;
    bool is_read;    // From memory. Otherwise it is computed from earlier entries,
    bool is_stored;  // and perhaps written to memory.
  };
  std::vector<Entry> entries;
};

std::vector<Pass> schedule(const std::vector<Term>& terms, const std::vector<int>& outputs);

}  // namespace tf1train::fusion
