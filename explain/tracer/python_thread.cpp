#include "tracer/python_thread.hpp"

#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "tracer/python_frames.hpp"
#include "tracer/system.hpp"

namespace cumemlab::explain {
namespace {

using namespace std::chrono_literals;
using python_object = void*;
using steady = std::chrono::steady_clock;

constexpr const char* question_source =
#include "ask_frameworks.inc"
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
  python_questions questions;
#define PYTHON(result, name, symbol, ...) \
  result (*name)(__VA_ARGS__) = function_in<result(__VA_ARGS__)>(RTLD_DEFAULT, symbol)  // NOLINT
  PYTHON(int, is_running, "Py_IsInitialized");
  PYTHON(int, take_lock, "PyGILState_Ensure");
  PYTHON(void, return_lock, "PyGILState_Release", int);
  PYTHON(python_object, let_go_of_lock, "PyEval_SaveThread");
  PYTHON(void, take_lock_again, "PyEval_RestoreThread", python_object);
  PYTHON(python_object, build, "Py_BuildValue", const char*, ...);
  PYTHON(python_object, make_function, "PyCFunction_NewEx", python_method*, python_object, python_object);
  PYTHON(python_object, run, "PyRun_StringFlags", const char*, int, python_object, python_object, void*);
  PYTHON(python_object, item_of, "PyDict_GetItemString", python_object, const char*);
  PYTHON(python_object, item_at, "PyTuple_GetItem", python_object, long);
  PYTHON(int, set_item, "PyDict_SetItemString", python_object, const char*, python_object);
  PYTHON(python_object, call, "PyObject_CallFunction", python_object, const char*, ...);
  PYTHON(const char*, bytes_of, "PyBytes_AsString", python_object);
  PYTHON(long, number_of, "PyLong_AsLong", python_object);
  PYTHON(int, add_pending_call, "Py_AddPendingCall", int (*)(void*), void*);
  PYTHON(python_object, import_module, "PyImport_ImportModule", const char*);
  PYTHON(python_object, call_method, "PyObject_CallMethod", python_object, const char*, const char*, ...);
  PYTHON(int, error_is, "PyErr_ExceptionMatches", python_object);
  PYTHON(void, clear_error, "PyErr_Clear");
  PYTHON(void, release, "Py_DecRef", python_object);
#undef PYTHON
  python_object* too_deep = function_in<python_object>(RTLD_DEFAULT, "PyExc_RecursionError");
  // From 3.10 on.
  int (*stop_collector)() = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "PyGC_Disable"));
  int (*start_collector)() = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "PyGC_Enable"));
  pid_t process = getpid();
  python_object collector = nullptr;
  python_object names = nullptr;

  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  bool is_stopped = false;
  std::uint64_t asked = 0, answered = 0;
  std::uint64_t wanted = 0, awaited = 0;  // Which question, soon or at once.
  steady::time_point asked_at;
};

asker* shared_asker = nullptr;

// Null in the child of a fork, which lacks the thread.
asker* own_asker() {
  return shared_asker != nullptr && shared_asker->process == getpid() ? shared_asker : nullptr;
}

steady::duration own_processor_time() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

// The functions that the question calls. No C++ exception may pass through Python.

python_object give_answer(python_object /*self*/, python_object text) noexcept {
  const char* json = shared_asker->bytes_of(text);
  if (json == nullptr) return nullptr;
  shared_asker->questions.take_answer(json);
  return shared_asker->build("");
}

python_object row_of_device(python_object /*self*/, python_object device) noexcept {
  return shared_asker->build("L", static_cast<long long>(shared_asker->questions.row_of(
                                      static_cast<int>(shared_asker->number_of(device)))));
}

python_object describe_file(python_object /*self*/, python_object path) noexcept {
  const char* text = shared_asker->bytes_of(path);
  if (text == nullptr) return nullptr;
  const python_file file = describe_python_file(text);
  return shared_asker->build("yi", file.name.c_str(), file.is_programs ? 1 : 0);
}

__attribute__((noinline)) void wait_for_answer(asker& python, bool is_last) {
  std::unique_lock lock(python.mutex);
  const std::uint64_t mine = python.awaited = python.asked + 1;
  python.changed.notify_all();
  python.changed.wait_for(lock, 10s, [&] { return python.answered >= mine || python.is_stopped; });
  python.is_stopped = python.is_stopped || is_last;
  // None may be under way when Python ends.
  if (is_last) python.changed.wait_for(lock, 10s, [&] { return python.answered == python.asked; });
}

// Python ends a thread that takes its lock too late, by unwinding. So the functions that take it have no
// destructor to run.
void ask_and_wait(asker& python, bool is_last) {
  python_object thread = python.let_go_of_lock();
  wait_for_answer(python, is_last);
  python.take_lock_again(thread);
}

python_object ask_a_last_time(python_object /*self*/, python_object /*unused*/) {
  if (asker* python = own_asker()) ask_and_wait(*python, true);
  return shared_asker->build("");
}

// A program can end before the thread has had Python's lock once. So the main thread is given this to do,
// which runs no Python code where `atexit` is imported, as every framework has it. Any exception is the
// program's.
int ask_at_exit(void* /*unused*/) {
  asker& python = *shared_asker;
  static python_method last{"ask_a_last_time", ask_a_last_time};
  python_object module = python.import_module("atexit");
  python_object registered =
      module != nullptr
          ? python.call_method(module, "register", "Ni", python.make_function(&last, nullptr, nullptr), 0)
          : nullptr;
  python.release(module);
  python.release(registered);
  if (registered == nullptr && python.error_is(*python.too_deep) == 0) return -1;
  python.clear_error();
  return 0;
}

// A collection that began on this thread would run the program's finalizers here. So the collector's
// threshold is raised for a question, by an amount that shows: a copy that the program makes meanwhile is put
// right too. No bytecode runs in here, so no other thread sees the collector turned off.
void hold_off_collector(asker& python, bool holds) {
  constexpr long raised_by = 1 << 30;
  const bool was_on = python.stop_collector != nullptr && python.stop_collector() != 0;
  python_object thresholds = python.call_method(python.collector, "get_threshold", nullptr);
  const long first = thresholds != nullptr ? python.number_of(python.item_at(thresholds, 0)) : 0;
  if (holds ? first > 0 && first < raised_by : first > raised_by)
    python.release(python.call_method(python.collector, "set_threshold", "l",
                                      holds ? first + raised_by : first - raised_by));
  python.release(thresholds);
  python.clear_error();
  if (was_on) python.start_collector();
}

python_object let_the_collector_run(python_object /*self*/, python_object /*unused*/) {
  hold_off_collector(*shared_asker, false);
  return shared_asker->build("");
}

void define_question(asker& python) {
  constexpr int file_input = 257;
  static std::array<python_method, 5> methods{{{"answer", give_answer},
                                               {"row_of", row_of_device},
                                               {"describe_file", describe_file},
                                               {"ask_a_last_time", ask_a_last_time},
                                               {"let_the_collector_run", let_the_collector_run}}};
  python.names = python.build("{ss}", "__name__", "cumemlab_explain");
  for (python_method& each : methods)
    python.set_item(python.names, each.name, python.make_function(&each, nullptr, nullptr));
  python.release(python.run(question_source, file_input, python.names, python.names, nullptr));
  python.clear_error();
}

void run_question(asker& python) {
  if (python.collector == nullptr) {
    const bool was_on = python.stop_collector != nullptr && python.stop_collector() != 0;
    python.collector = python.import_module("gc");
    if (was_on) python.start_collector();
    if (python.collector == nullptr) return python.clear_error();
  }
  hold_off_collector(python, true);
  if (python.names == nullptr) define_question(python);
  if (python_object ask = python.item_of(python.names, "ask"))
    python.release(python.call(ask, "i", python.questions.with_sites ? 1 : 0));
  python.clear_error();
  hold_off_collector(python, false);
}

// False once there is to be no other.
__attribute__((noinline)) bool wait_for_turn(asker& python, steady::duration last_cost) {
  std::unique_lock lock(python.mutex);
  python.answered = python.asked;
  python.changed.notify_all();
  const steady::time_point since = steady::now();
  while (!python.is_stopped && python.awaited <= python.asked) {
    const bool is_wanted = python.wanted > python.asked;
    const steady::time_point turn =
        since + (is_wanted ? last_cost : std::max<steady::duration>(50 * last_cost, 100ms));
    if (python.wanted == 0) {
      python.changed.wait(lock);
    } else if (python.changed.wait_until(lock, turn) == std::cv_status::timeout) {
      break;
    }
  }
  python.is_stopped = python.is_stopped || python.is_running() == 0;
  if (python.is_stopped) python.changed.notify_all();
  if (python.is_stopped) return false;
  ++python.asked;
  python.asked_at = steady::now();
  lock.unlock();
  python.questions.before();
  return true;
}

void* ask_until_stopped(void* /*unused*/) {
  asker& python = *shared_asker;
  tracer_entry::stay_inside();
  for (steady::duration cost{}; wait_for_turn(python, cost);) {
    const int state = python.take_lock();
    const steady::duration before = own_processor_time();
    const bool is_first = python.names == nullptr;
    run_question(python);
    cost = is_first ? steady::duration{} : own_processor_time() - before;
    python.return_lock(state);
  }
  return nullptr;
}

}  // namespace

void prepare_python_thread(python_questions questions) try {
  shared_asker = new asker{std::move(questions)};
  const blocked_signals blocked;
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, ask_until_stopped, nullptr) != 0)
    throw std::runtime_error("no thread");
  pthread_detach(thread);
} catch (const std::runtime_error&) {
  shared_asker = nullptr;  // It is no Python program.
}

void ask_python_soon() {
  asker* python = own_asker();
  if (python == nullptr) return;
  const std::lock_guard lock(python->mutex);
  if (python->wanted == 0 && !python->is_stopped && python->is_running() != 0)
    python->add_pending_call(ask_at_exit, nullptr);
  python->wanted = python->asked + 1;
  python->changed.notify_all();
}

void ask_python_now() {
  if (asker* python = own_asker()) ask_and_wait(*python, false);
}

bool is_python_silent() {
  asker* python = own_asker();
  if (python == nullptr) return false;
  const std::lock_guard lock(python->mutex);
  return python->answered < python->asked && steady::now() - python->asked_at > 1s;
}

void stop_asking_python() {
  asker* python = own_asker();
  if (python == nullptr) return;
  std::unique_lock lock(python->mutex);
  python->is_stopped = true;
  python->changed.notify_all();
  // The thread that ends the process may hold Python's lock.
  python->changed.wait_for(lock, 200ms, [&] { return python->answered == python->asked; });
}

}  // namespace cumemlab::explain
