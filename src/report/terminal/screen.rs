//! Writes to stderr, and keeps the live rows below what has been printed.

use std::fmt::Write as _;
use std::io::{self, IsTerminal};
use std::{env, mem};

use crossterm::cursor::{MoveTo, MoveUp};
use crossterm::terminal::{Clear, ClearType};

use crate::stderr;

pub struct Screen {
    is_terminal: bool,
    live_rows: u16,
    /// While paused, the lines that wait.
    held: Option<Vec<String>>,
}

impl Default for Screen {
    fn default() -> Self {
        let is_terminal = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { is_terminal, live_rows: 0, held: None }
    }
}

/// On a terminal, moves all that is shown up into the scrollback.
pub fn start_new_page() {
    match Screen::default().is_terminal {
        true => {
            let (height, _) = console::Term::stderr().size();
            stderr::write(&format!("{}{}", "\n".repeat(height.into()), MoveTo(0, 0)))
        }
        false => stderr::write("\n"),
    }
}

impl Screen {
    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn is_paused(&self) -> bool {
        self.held.is_some()
    }

    pub fn print(&mut self, lines: &[String]) {
        match &mut self.held {
            Some(held) => held.extend_from_slice(lines),
            None => self.replace_live_rows(lines),
        }
    }

    /// Replaces the live rows with those that `rows` makes for the height it is given.
    pub fn draw(&mut self, rows: impl FnOnce(usize) -> Vec<String>) {
        if !self.is_terminal || self.is_paused() || stderr::is_backed_up() {
            return;
        }
        let (height, width) = console::Term::stderr().size();
        // A row that wrapped or scrolled away could not be erased.
        let fit = |row: &String| console::truncate_str(row, usize::from(width.max(2)) - 1, "…").into_owned();
        let rows: Vec<_> = rows(usize::from(height / 2).max(2)).iter().map(fit).collect();
        self.replace_live_rows(&rows);
        self.live_rows = rows.len() as u16;
    }

    pub fn set_paused(&mut self, paused: bool) {
        if paused {
            self.replace_live_rows(&[]);
            self.held.get_or_insert_default();
        } else if let Some(held) = self.held.take() {
            self.print(&held);
        }
    }

    fn replace_live_rows(&mut self, lines: &[String]) {
        let mut text = match mem::take(&mut self.live_rows) {
            0 => String::new(),
            rows => format!("\r{}{}", MoveUp(rows), Clear(ClearType::FromCursorDown)),
        };
        for line in lines {
            let _ = writeln!(text, "{line}");
        }
        stderr::write(&text);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.set_paused(false);
        self.replace_live_rows(&[]);
    }
}
