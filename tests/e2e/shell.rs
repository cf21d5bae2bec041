//! Shells, on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::{Child, Stdio};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::harness::{Project, wait_until};

struct Terminal {
    keyboard: File,
    device: File,
    screen: Arc<Mutex<Vec<u8>>>,
    ocdock: Child,
}

impl Terminal {
    fn running(project: &Project, args: &str) -> Self {
        let (mut keyboard, mut device) = (0, 0);
        // SAFETY: openpty fills in two new descriptors, which nothing else owns.
        let (keyboard, device) = unsafe {
            assert_eq!(libc::openpty(&mut keyboard, &mut device, null_mut(), null_mut(), null_mut()), 0);
            (File::from_raw_fd(keyboard), File::from_raw_fd(device))
        };
        tcsetwinsize(&device, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let end = || Stdio::from(device.try_clone().unwrap());
        let ocdock = project
            .command(args)
            .env("TERM", "xterm")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let (screen, mut output) = (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let shown = screen.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { keyboard, device, screen, ocdock }
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("the screen shows {text:?}"), || {
            String::from_utf8_lossy(&self.screen.lock().unwrap()).contains(text)
        });
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.ocdock), signal).unwrap();
        self
    }

    /// Waits for the end, and checks the exit code and that the terminal is as it was.
    #[track_caller]
    fn exits(&mut self, code: i32) {
        wait_until("ocdock ends", || self.ocdock.try_wait().unwrap().is_some());
        assert_eq!(self.ocdock.wait().unwrap().code(), Some(code));
        assert!(tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = (self.ocdock.kill(), self.ocdock.wait());
        eprintln!("{}", String::from_utf8_lossy(&self.screen.lock().unwrap()));
    }
}

const SERVED: &str =
    "user: app\nenv: { WORD: from-recipe }\nservices: { web: { run: httpd -f -p 80, ready: { tcp: 80 } } }\n";

#[test]
fn a_shell_has_the_jobs_world_and_minds_its_keys() {
    let project = Project::new();
    project.recipe("r", &format!("{SERVED}run: echo script-$WORD"));
    let mut terminal = Terminal::running(&project, "shell r");
    terminal
        .shows("$ ")
        .types("/ocdock/job; echo | nc web 80 && echo $(whoami)@$PWD\n")
        .shows("script-from-recipe")
        .shows("app@/checkout");
    tcsetwinsize(&terminal.device, Winsize { ws_row: 33, ws_col: 111, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    terminal
        .signal(Signal::WINCH)
        .types("until [ \"$(stty size)\" = '33 111' ]; do sleep 0.1; done; echo size-$((1+1))\n")
        .shows("size-2");
    terminal
        .types("sh -c 'echo asleep-$((1+1)); exec sleep 1000'\n")
        .shows("asleep-2")
        .types("\x03")
        .shows("^C");
    terminal.types("PS1=awake-$((1+1)); (exit 7)\n").shows("awake-2").types("\x04").exits(7);
}

#[test]
fn a_prompt_in_a_service_has_its_variables_and_copies_back_after_ctrl_c() {
    let project = Project::new();
    let service = "{ run: sleep 1000, checkout: true, env: { WORD: of-service } }";
    project.recipe("r", &format!("services: {{ web: {service} }}\nrun: 'true'"));
    let mut terminal = Terminal::running(&project, "shell r --service web --copy-back note");
    terminal.shows("the service web").shows("# ").types("echo $WORD >note; exit 130\n");
    terminal.shows("copied back note").exits(130);
    assert_eq!(std::fs::read_to_string(project.checkout.join("note")).unwrap(), "of-service\n");
}

#[test]
fn a_terminated_shell_gives_the_terminal_back() {
    let project = Project::new();
    project.recipe("r", "run: 'true'");
    Terminal::running(&project, "shell").shows("# ").signal(Signal::TERM).exits(143);
}

#[test]
fn a_failure_opens_a_shell_in_the_jobs_own_files() {
    let project = Project::new();
    project.recipe("r", &format!("{SERVED}run: echo left-$WORD > clue; exit 3"));
    let mut terminal = Terminal::running(&project, "r --shell-on-failure");
    terminal
        .shows("r failed: exit 3")
        .shows("$ ")
        .types("echo | nc web 80 && cat clue; exit\n")
        .shows("left-from-recipe");
    terminal.shows("1 failed").exits(1);
}

#[test]
fn one_command_needs_no_terminal_and_returns_its_status() {
    let project = Project::new();
    project.recipe("r", "matrix: { n: [1, 2] }\nrun: 'true'").file("input", "piped");
    let mut command = project.command("shell r 2 -- sh -c 'cat; echo $MATRIX_N; echo aside >&2; exit 9'");
    let run = project.start(command.stdin(File::open(project.checkout.join("input")).unwrap())).exits(9);
    assert!(run.stdout() == "piped2\n" && run.stderr().contains("aside"), "{run}");
    project.run("shell r 1").exits(2).says("needs a terminal");
    project.run("r --shell-on-failure").exits(2).says("needs a terminal");
    project.run("shell r -- true").exits(2).says("name one: r:1, r:2");
}
