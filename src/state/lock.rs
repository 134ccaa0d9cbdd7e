//! A lock for data that threads contend for only in a faulty program, or for an instant.
//!
//! Releasing it is a plain store, where a lock that wakes its waiters needs a second atomic step.

pub struct Nap;

impl spin::RelaxStrategy for Nap {
    /// Yielding would never let a holder of lower priority run.
    fn relax() {
        std::thread::sleep(std::time::Duration::from_micros(1));
    }
}

pub type Lock<T> = spin::mutex::SpinMutex<T, Nap>;
