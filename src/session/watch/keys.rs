//! Hears Enter. The terminal stays in its usual mode, so that Ctrl-C and Ctrl-Z work as ever.

use std::io::{self, BufRead};
use std::thread;

use tokio::sync::mpsc;

pub struct Keys(mpsc::Receiver<()>);

impl Keys {
    pub fn listen() -> Self {
        let (pressed, keys) = mpsc::channel(1);
        // SAFETY: no handler is installed. With this a read in the background fails, and does not stop ocdock.
        unsafe { libc::signal(libc::SIGTTIN, libc::SIG_IGN) };
        // A plain thread, as a read of stdin cannot be cancelled.
        thread::spawn(move || {
            io::stdin().lock().split(b'\n').map_while(Result::ok).for_each(|_| _ = pressed.try_send(()))
        });
        Self(keys)
    }

    pub async fn enter(&mut self) {
        if self.0.recv().await.is_none() {
            std::future::pending().await
        }
    }
}
