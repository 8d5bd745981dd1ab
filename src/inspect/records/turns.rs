//! Lets threads that work side by side finish in order. Each hands a value to the next.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub(super) struct Turns<T> {
    /// Whose turn it is, and the latest value. `None` once the work has stopped.
    state: Mutex<Option<(u64, T)>>,
    changed: Condvar,
}

impl<T: Copy> Turns<T> {
    pub fn new(first: T) -> Self {
        Self { state: Mutex::new(Some((0, first))), changed: Condvar::new() }
    }

    /// `None` once the work has stopped.
    pub fn latest(&self) -> Option<T> {
        self.lock().map(|(_, value)| value)
    }

    /// `None` if the work stops first.
    pub fn wait_for(&self, turn: u64) -> Option<T> {
        let state = self.changed.wait_while(self.lock(), |state| state.is_some_and(|(current, _)| current < turn));
        state.unwrap_or_else(PoisonError::into_inner).map(|(_, value)| value)
    }

    pub fn pass_on(&self, value: T) {
        self.change(|state| state.map(|(turn, _)| (turn + 1, value)));
    }

    pub fn stop(&self) {
        self.change(|_| None);
    }

    fn change(&self, change: impl FnOnce(Option<(u64, T)>) -> Option<(u64, T)>) {
        let mut state = self.lock();
        *state = change(*state);
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Option<(u64, T)>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
