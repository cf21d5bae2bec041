//! The one way to stderr. A thread does the writing, so a reader that stalls holds up nothing else.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, Once};
use std::{mem, thread};

/// With this many bytes waiting, whatever a log also keeps should be left out.
const BACKLOG_LIMIT: usize = 16 << 20;

struct Queue {
    waiting: String,
    is_writing: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: String::new(), is_writing: false });
static CHANGED: Condvar = Condvar::new();

pub fn write(text: &str) {
    static WRITER: Once = Once::new();
    WRITER.call_once(|| drop(thread::spawn(write_for_ever)));
    queue().waiting.push_str(text);
    CHANGED.notify_all();
}

pub fn is_backed_up() -> bool {
    queue().waiting.len() > BACKLOG_LIMIT
}

/// Blocks until the reader has taken everything.
pub fn flush() {
    drop(CHANGED.wait_while(queue(), |queue| queue.is_writing || !queue.waiting.is_empty()));
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().expect("no holder panics")
}

fn write_for_ever() {
    loop {
        let mut next =
            CHANGED.wait_while(queue(), |queue| queue.waiting.is_empty()).expect("no holder panics");
        let text = mem::take(&mut next.waiting);
        next.is_writing = true;
        drop(next);
        // With stderr closed, a run still has its files to write.
        let _ = io::stderr().write_all(text.as_bytes());
        queue().is_writing = false;
        CHANGED.notify_all();
    }
}
