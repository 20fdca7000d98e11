#pragma once

// How `cumemlab explain` speaks to the library in the program that it runs.
namespace cumemlab::explain {

constexpr const char* injection_variable = "CUDA_INJECTION64_PATH";
constexpr const char* library_variable = "CUMEMLAB_EXPLAIN_LIBRARY";
constexpr const char* folder_variable = "CUMEMLAB_EXPLAIN_FOLDER";
constexpr const char* events_variable = "CUMEMLAB_EXPLAIN_EVENTS";
constexpr const char* stalls_variable = "CUMEMLAB_EXPLAIN_STALLS";
constexpr const char* sites_variable = "CUMEMLAB_EXPLAIN_SITES";
constexpr const char* record_variable = "CUMEMLAB_EXPLAIN_RECORD";
// Names the command, and its socket in the abstract namespace.
constexpr const char* command_variable = "CUMEMLAB_EXPLAIN_COMMAND";
constexpr const char* packaged_cupti_variable = "CUMEMLAB_EXPLAIN_PACKAGED_CUPTI";

// A process writes <prefix><pid>-<random><suffix> in the folder.
constexpr const char* file_prefix = "process-";
constexpr const char* journal_suffix = ".jsonl";
constexpr const char* event_log_suffix = ".events";
constexpr const char* scenario_suffix = ".scenario";
// It is there while a journal is behind, and holds the cause if it can. A process that cannot even make it
// sends the command its name, a line feed and the cause.
constexpr const char* loss_suffix = ".lost";
// After the command's name: an empty file, if its program failed.
constexpr const char* failure_suffix = ".failed";

}  // namespace cumemlab::explain
