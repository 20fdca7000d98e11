#include "tracer/pytorch.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include "tracer/system.hpp"

namespace cumemlab::explain {
namespace {

using python_object = void*;
using steady = std::chrono::steady_clock;

constexpr const char* question_source =
#include "ask_pytorch.inc"
    ;  // NOLINT

// PyMethodDef, for a function of one argument.
struct python_method {
  const char* name;
  python_object (*function)(python_object, python_object);
  int flags = 8;
  const char* description = nullptr;
};

// What it uses of Python's C interface is the same from 3.9 on. It is never destroyed.
struct asker {
  bool with_sites;
  std::function<void(std::string_view)> take_answer;
#define PYTHON(result, name, symbol, ...) \
  result (*name)(__VA_ARGS__) = function_in<result(__VA_ARGS__)>(RTLD_DEFAULT, symbol)  // NOLINT
  PYTHON(int, is_running, "Py_IsInitialized");
  PYTHON(int, add_pending_call, "Py_AddPendingCall", int (*)(void*), void*);
  PYTHON(python_object, build, "Py_BuildValue", const char*, ...);
  PYTHON(python_object, make_function, "PyCFunction_NewEx", python_method*, python_object, python_object);
  PYTHON(python_object, run, "PyRun_StringFlags", const char*, int, python_object, python_object, void*);
  PYTHON(python_object, item_of, "PyDict_GetItemString", python_object, const char*);
  PYTHON(python_object, call, "PyObject_CallFunction", python_object, const char*, ...);
  PYTHON(python_object, thread, "PyThreadState_Get");
  PYTHON(python_object, interpreter, "PyInterpreterState_Get");
  PYTHON(void*, evaluator, "_PyInterpreterState_GetEvalFrameFunc", python_object);
  PYTHON(const char*, text_of, "PyUnicode_AsUTF8", python_object);
  PYTHON(int, error_is, "PyErr_ExceptionMatches", python_object);
  PYTHON(void, clear_error, "PyErr_Clear");
  PYTHON(void, release, "Py_DecRef", python_object);
#undef PYTHON
  python_object* ordinary_error = function_in<python_object>(RTLD_DEFAULT, "PyExc_Exception");
  python_object* too_deep = function_in<python_object>(RTLD_DEFAULT, "PyExc_RecursionError");
  void* usual_evaluator = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
  // From 3.11 on, these hide the question from a debugger or a profiler.
  void* pause_tracing = dlsym(RTLD_DEFAULT, "PyThreadState_EnterTracing");
  void* resume_tracing = dlsym(RTLD_DEFAULT, "PyThreadState_LeaveTracing");
  pid_t process = getpid();
  python_object names = nullptr;

  std::atomic<bool> is_stopped = false;

  std::mutex mutex;  // Guards the rest, and is held from a look at `is_stopped` until the question is in.
  bool is_waiting = false;
  std::optional<steady::time_point> asked_at;  // First, since the last answer.
  steady::time_point next_turn;
};

asker* pytorch_asker = nullptr;

python_object answer(python_object /*self*/, python_object text) {
  const char* json = pytorch_asker->text_of(text);
  if (json != nullptr && pytorch_asker->process == getpid()) pytorch_asker->take_answer(json);
  return json != nullptr ? pytorch_asker->build("") : nullptr;
}

// Once Python is ending, it must be asked nothing more.
python_object stop(python_object /*self*/, python_object /*unused*/) {
  if (pytorch_asker->process == getpid()) {
    const std::lock_guard lock(pytorch_asker->mutex);
    pytorch_asker->is_stopped = true;
  }
  return pytorch_asker->build("");
}

// Null, with Python's error set, if it failed.
python_object evaluate_question(asker& python) {
  constexpr int file_input = 257;
  static python_method answer_method{"answer", answer};
  static python_method stop_method{"stop", stop};
  if (python.names == nullptr) {
    python.names =
        python.build("{sNsNss}", "answer", python.make_function(&answer_method, nullptr, nullptr), "stop",
                     python.make_function(&stop_method, nullptr, nullptr), "__name__", "cumemlab_explain");
    python_object defined = python.run(question_source, file_input, python.names, python.names, nullptr);
    if (defined == nullptr) return python.is_stopped = true, nullptr;
    python.release(defined);
  }
  return python.call(python.item_of(python.names, "ask"), "i", python.with_sites ? 1 : 0);
}

// Returns -1, with Python's error set, only for what was meant for the program, such as Ctrl-C.
int run_question(void* /*unused*/) {
  asker& python = *pytorch_asker;
  if (python.process != getpid() || python.is_stopped) return 0;
  // Inside torch.compile, the question would be compiled along with the program.
  const bool may_run = python.evaluator(python.interpreter()) == python.usual_evaluator;
  const auto on_thread = [&](void* function) {
    if (function != nullptr) reinterpret_cast<void (*)(python_object)>(function)(python.thread());
  };
  const steady::time_point start = steady::now();
  on_thread(python.pause_tracing);
  python_object result = may_run ? evaluate_question(python) : python.build("");
  on_thread(python.resume_tracing);
  python.release(result);
  {
    const std::lock_guard lock(python.mutex);
    python.is_waiting = false;
    if (may_run) python.asked_at.reset();
    python.next_turn =
        start + 50 * std::min<steady::duration>(steady::now() - start, std::chrono::milliseconds(200));
  }
  if (result != nullptr) return 0;
  if (python.error_is(python.is_stopped ? *python.ordinary_error : *python.too_deep) == 0) return -1;
  python.clear_error();
  return 0;
}

}  // namespace

void prepare_to_ask_pytorch(bool with_sites, std::function<void(std::string_view)> take_answer) try {
  pytorch_asker = new asker{with_sites, std::move(take_answer)};
} catch (const std::runtime_error&) {
  pytorch_asker = nullptr;  // It is no Python program.
}

bool ask_pytorch_soon(bool is_urgent) {
  if (pytorch_asker == nullptr) return true;
  asker& python = *pytorch_asker;
  const std::lock_guard lock(python.mutex);
  const steady::time_point now = steady::now();
  if (python.is_stopped || python.is_running() == 0) return true;
  if (!python.is_waiting && (is_urgent || now >= python.next_turn) &&
      python.add_pending_call(run_question, nullptr) == 0) {
    python.is_waiting = true;
    python.asked_at = python.asked_at.value_or(now);
  }
  return now - python.asked_at.value_or(now) < std::chrono::seconds(1);
}

void ask_pytorch_now() {
  if (pytorch_asker != nullptr) run_question(nullptr);
}

}  // namespace cumemlab::explain
