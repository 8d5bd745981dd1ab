//! Thread pools that make do with as many threads as the system gives.

use std::sync::{Once, mpsc};

use rayon::{ThreadBuilder, ThreadPoolBuilder};

/// Runs `work` with as much stack as a main thread has on Linux and macOS. On Windows it has an eighth of that.
pub fn with_main_stack<T: Send + 'static>(work: fn() -> T) -> T {
    let thread = cfg!(windows).then(|| std::thread::Builder::new().stack_size(8 << 20).spawn(work).ok()).flatten();
    thread.map_or_else(work, |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// Sizes the global pool, by default to one thread for each CPU. Only the first call counts.
pub fn start(wanted: Option<usize>) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // Rayon panics on every use after a failed attempt, so the threads are started before it is asked.
        let mut threads = waiting_threads(wanted.unwrap_or_else(default_count));
        let builder = ThreadPoolBuilder::new().num_threads(threads.len().max(1));
        // This fails only if the program that uses the library has a pool already.
        let _ = if threads.is_empty() {
            builder.use_current_thread().build_global()
        } else {
            builder.spawn_handler(|work| hand_over(&mut threads, work)).build_global()
        };
    });
}

/// Runs `work` in a pool of its own, or in the present one if there is no room for a thread.
pub fn in_own_pool<T: Send>(wanted: usize, work: impl FnOnce() -> T + Send) -> T {
    let mut threads = waiting_threads(wanted);
    let builder = (!threads.is_empty()).then(|| ThreadPoolBuilder::new().num_threads(threads.len()));
    match builder.and_then(|builder| builder.spawn_handler(|work| hand_over(&mut threads, work)).build().ok()) {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// As rayon would choose.
fn default_count() -> usize {
    let set = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    set.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
}

fn waiting_threads(wanted: usize) -> Vec<mpsc::Sender<ThreadBuilder>> {
    let start = |_| {
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || receiver.recv().map(ThreadBuilder::run).ok()).ok().map(|_| sender)
    };
    (0..wanted).map_while(start).collect()
}

fn hand_over(threads: &mut Vec<mpsc::Sender<ThreadBuilder>>, work: ThreadBuilder) -> std::io::Result<()> {
    threads.pop().and_then(|thread| thread.send(work).ok()).ok_or_else(|| std::io::Error::other("no thread is left"))
}
