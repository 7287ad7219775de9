// Locks whose use clang checks. Mark each field that a mutex protects with PSCTL_GUARDED_BY, and
// each function that must be called with a mutex held with PSCTL_REQUIRES. The lint runs clang's
// thread safety analysis over these marks; other compilers ignore them.
//
// The analysis does not look into constructors and destructors, and it treats a lambda as a
// separate function that holds no lock.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <stop_token>

#if defined(__clang__)
#define PSCTL_LOCK_ATTRIBUTE(attribute) __attribute__((attribute))
#else
#define PSCTL_LOCK_ATTRIBUTE(attribute)
#endif

#define PSCTL_GUARDED_BY(mutex) PSCTL_LOCK_ATTRIBUTE(guarded_by(mutex))
#define PSCTL_REQUIRES(mutex) PSCTL_LOCK_ATTRIBUTE(requires_capability(mutex))

// For the classes in this file.
#define PSCTL_LOCKABLE PSCTL_LOCK_ATTRIBUTE(capability("mutex"))
#define PSCTL_SCOPED_LOCK PSCTL_LOCK_ATTRIBUTE(scoped_lockable)
#define PSCTL_ACQUIRES(...) PSCTL_LOCK_ATTRIBUTE(acquire_capability(__VA_ARGS__))
#define PSCTL_ACQUIRES_SHARED(...) PSCTL_LOCK_ATTRIBUTE(acquire_shared_capability(__VA_ARGS__))
#define PSCTL_RELEASES() PSCTL_LOCK_ATTRIBUTE(release_capability())
#define PSCTL_ASSUMES_HELD() PSCTL_LOCK_ATTRIBUTE(assert_capability())

namespace psctl {

// An exclusive lock that is not recursive. Take it with MutexLock.
class PSCTL_LOCKABLE Mutex {
 public:
  // Tells the analysis that this thread holds the mutex, for a lambda that is only called under the
  // lock. It checks nothing at run time.
  void AssumeHeld() const PSCTL_ASSUMES_HELD() {}

 private:
  friend class MutexLock;

  std::mutex mutex_;
};

// Holds a Mutex until the end of the scope.
class PSCTL_SCOPED_LOCK MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) PSCTL_ACQUIRES(mutex) : lock_(mutex.mutex_) {}

  // Holds `queue` while it waits for `mutex`. If all threads lock like this, one that lets go and
  // locks again at once cannot overtake one that is waiting.
  MutexLock(Mutex& mutex, Mutex& queue) PSCTL_ACQUIRES(mutex) {
    const std::lock_guard turn(queue.mutex_);
    lock_ = std::unique_lock(mutex.mutex_);
  }

  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() PSCTL_RELEASES() {}

  // Releases the mutex early, for example around a slow call.
  void Unlock() PSCTL_RELEASES() { lock_.unlock(); }
  // Takes the mutex again after Unlock.
  void Lock() PSCTL_ACQUIRES() { lock_.lock(); }

 private:
  friend class CondVar;

  std::unique_lock<std::mutex> lock_;
};

// A condition variable. A wait releases the lock while it sleeps, and may end spuriously, so call
// it in a loop that tests the condition. There is no form that takes a predicate, because the
// analysis could not check the lambda.
class CondVar {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  static Deadline After(std::chrono::duration<double> delay) {
    return Deadline::clock::now() + std::chrono::ceil<Deadline::duration>(delay);
  }

  void Wait(MutexLock& lock) { condition_.wait(lock.lock_); }

  // Returns false if the deadline has passed.
  bool WaitUntil(MutexLock& lock, Deadline deadline) {
    return condition_.wait_until(lock.lock_, deadline) == std::cv_status::no_timeout;
  }

  void WaitFor(MutexLock& lock, std::chrono::duration<double> delay) {
    WaitUntil(lock, After(delay));
  }

  void Signal() { condition_.notify_one(); }
  void SignalAll() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

// A lock for many readers or one writer. A waiting writer holds up new readers, so a stream of
// readers cannot starve it. Take it with ReaderLock or WriterLock.
class PSCTL_LOCKABLE SharedMutex {
 private:
  friend class ReaderLock;
  friend class WriterLock;

  std::mutex entry_;  // Held by a thread while it waits for mutex_.
  std::shared_mutex mutex_;
};

// Holds a SharedMutex for reading until the end of the scope.
class PSCTL_SCOPED_LOCK ReaderLock {
 public:
  explicit ReaderLock(SharedMutex& mutex) PSCTL_ACQUIRES_SHARED(mutex) : mutex_(mutex.mutex_) {
    const std::lock_guard entry(mutex.entry_);
    mutex_.lock_shared();
  }
  ReaderLock(const ReaderLock&) = delete;
  ReaderLock& operator=(const ReaderLock&) = delete;
  ~ReaderLock() PSCTL_RELEASES() { mutex_.unlock_shared(); }

 private:
  std::shared_mutex& mutex_;
};

// Holds a SharedMutex for writing until the end of the scope.
class PSCTL_SCOPED_LOCK WriterLock {
 public:
  explicit WriterLock(SharedMutex& mutex) PSCTL_ACQUIRES(mutex) : mutex_(mutex.mutex_) {
    const std::lock_guard entry(mutex.entry_);
    mutex_.lock();
  }
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock() PSCTL_RELEASES() { mutex_.unlock(); }

 private:
  std::shared_mutex& mutex_;
};

// Sleeps for `delay` and returns true, or returns false as soon as a stop is requested.
inline bool SleepUnlessStopped(const std::stop_token& stop, std::chrono::milliseconds delay) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  return !wake.wait_for(lock, stop, delay, [&stop] { return stop.stop_requested(); });
}

}  // namespace psctl
