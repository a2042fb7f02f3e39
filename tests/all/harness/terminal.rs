//! A real terminal for a command, and what a person would see on it.

use std::{
    io::Read,
    num::NonZeroU16,
    process::Child,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    thread,
};

use pty_process::{Size, blocking::Pty};

use super::*;

/// Its command is killed when this is dropped.
pub struct Terminal {
    child: Child,
    pty: Arc<Pty>,
    output: Receiver<Vec<u8>>,
    parser: vt100::Parser,
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

impl Machine {
    pub fn on_terminal(&self, line: &str) -> Terminal {
        Terminal::start(self.command(line))
    }
}

impl Terminal {
    /// It has 30 rows of 100 columns.
    pub fn start(mut command: Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(30, 100)).unwrap();
        command.env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        let child = pty_process::blocking::Command::from(command).spawn(pts).unwrap();
        let (pty, (tell, output)) = (Arc::new(pty), mpsc::channel());
        let source = pty.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = (&*source).read(&mut buffer)
                && tell.send(buffer[..count].to_vec()).is_ok()
            {}
        });
        Self { child, pty, output, parser: vt100::Parser::new(cells(30), cells(100), 0) }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.parser.set_size(cells(rows), cells(columns));
        self.pty.resize(Size::new(rows, columns)).unwrap();
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn until_screen(&mut self, wanted: impl Fn(&str) -> bool) -> &mut Self {
        let end = std::time::Instant::now() + PATIENCE;
        while !wanted(&self.screen().contents()) {
            let bytes =
                self.output.recv_timeout(end.saturating_duration_since(std::time::Instant::now()));
            let bytes = bytes
                .unwrap_or_else(|why| panic!("{why}, and it shows:\n{}", self.screen().contents()));
            self.parser.process(&bytes);
        }
        self
    }

    #[track_caller]
    pub fn until(&mut self, words: &str) -> &mut Self {
        eprintln!("waiting for {words:?} at {}", std::panic::Location::caller());
        self.until_screen(|screen| screen.contains(words))
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    /// Whether it is as a shell leaves it to a command: it edits lines, echoes, and shows its usual screen.
    pub fn is_restored(&self) -> bool {
        use rustix::termios::LocalModes;
        let modes = rustix::termios::tcgetattr(&*self.pty).unwrap().local_modes;
        let fresh = vt100::Parser::new(cells(1), cells(1), 0);
        modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
            && !self.screen().alternate_screen()
            && !self.screen().hide_cursor()
            && self.screen().input_mode_diff(fresh.screen()).is_empty()
    }

    /// Takes in the rest of the output, and gives the exit status.
    pub fn finish(&mut self) -> i32 {
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(bytes) => self.parser.process(&bytes),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return self.child.wait().unwrap().code().unwrap_or(-1);
                }
                Err(_) => panic!("it does not end, and shows:\n{}", self.screen().contents()),
            }
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
