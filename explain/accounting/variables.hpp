#pragma once

// How `cumemlab explain` speaks to the library in the program that it runs.
namespace cumemlab::explain {

constexpr const char* injection_variable = "CUDA_INJECTION64_PATH";
constexpr const char* library_variable = "CUMEMLAB_EXPLAIN_LIBRARY";
constexpr const char* folder_variable = "CUMEMLAB_EXPLAIN_FOLDER";
constexpr const char* events_variable = "CUMEMLAB_EXPLAIN_EVENTS";
constexpr const char* packaged_cupti_variable = "CUMEMLAB_EXPLAIN_PACKAGED_CUPTI";

// A process writes <prefix><pid>-<random><suffix> in the folder.
constexpr const char* file_prefix = "process-";
constexpr const char* journal_suffix = ".jsonl";
constexpr const char* event_log_suffix = ".events";

}  // namespace cumemlab::explain
