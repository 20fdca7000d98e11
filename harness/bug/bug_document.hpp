#pragma once

#include <string>
#include <vector>

#include "bug/verification.hpp"
#include "support/document.hpp"

namespace cumemlab {

struct bug_material {
  const bug_subject& subject;
  const std::vector<judgement>& judgements;
  const cumemlab::reproducer& reproducer;
  const cumemlab::verification& verification;
  bool has_figure = false;
};

std::string bug_title(const bug_subject& subject);
document bug_document(const bug_material& material);

}  // namespace cumemlab
