//! Runs programs with a cleared environment and a deadline. A failure shows all that was printed.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fmt, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::wait::{PATIENCE, poll};

/// Describes a command that has not started. Of the caller's variables it has only `PATH` and
/// `TMPDIR`.
#[must_use]
pub struct Program {
    command: Command,
    patience: Duration,
}

impl Program {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut path = env::var_os("PATH").unwrap_or_default();
        path.push(":/usr/sbin:/sbin");
        // For a name that is still to be looked up, the standard library forks this large process.
        let found = env::split_paths(&path).map(|folder| folder.join(program.as_ref()));
        let found = found.filter(|file| file.is_absolute()).find(|file| file.is_file());
        let mut command = Command::new(found.as_deref().map_or(program.as_ref(), Path::as_os_str));
        command.env_clear().env("PATH", path).env("LANG", "C.UTF-8").stdin(Stdio::null());
        command.env("TMPDIR", env::temp_dir());
        Self { command, patience: PATIENCE }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    pub fn envs<N: AsRef<OsStr>, V: AsRef<OsStr>>(
        mut self,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Gives `bytes` as the whole of standard input.
    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    /// Keeps standard input open, for [`Running::send`].
    pub fn interactive(mut self) -> Self {
        self.command.stdin(Stdio::piped());
        self
    }

    /// Sets a deadline other than [`PATIENCE`].
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Gives the bare command, for a test that needs its own pipes or terminal.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// Runs to the end, which must be a success, and gives standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().code(0).stdout
    }

    /// Runs to the end, whether that is a success or a failure.
    #[track_caller]
    pub fn run(self) -> Ran {
        self.start().finish()
    }

    #[track_caller]
    pub fn start(mut self) -> Running {
        let arguments = [self.command.get_program()].into_iter().chain(self.command.get_args());
        let line = arguments.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        self.command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        match self.command.spawn() {
            Ok(child) => {
                Running { child, line, stdout, stderr, patience: self.patience, finished: false }
            }
            Err(error) => panic!("cannot start `{line}` (tests/run installs the tools): {error}"),
        }
    }
}

/// Holds a running process, and kills it when dropped.
#[must_use]
pub struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    patience: Duration,
    finished: bool,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until either stream has shown `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let shown = poll(self.patience, || {
            let ended = self.has_ended();
            let shown = self.stdout().contains(text) || self.stderr().contains(text);
            (shown || ended).then_some(shown)
        });
        assert!(shown == Some(true), "`{}` never printed {text:?}", self.line);
    }

    /// Writes to the standard input of an [interactive](Program::interactive) program.
    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().expect("interactive").write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes standard input and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        self.child.stdin = None;
        let Some(status) = poll(self.patience, || self.child.try_wait().unwrap()) else {
            panic!("`{}` did not end in {:?}", self.line, self.patience);
        };
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        self.finished = true;
        Ran { line: self.line.clone(), code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() && !self.finished {
            let printed = self.stdout() + &self.stderr();
            if !printed.is_empty() {
                eprintln!("--- `{}` printed:\n{printed}", self.line);
            }
        }
    }
}

/// Holds the result of a program that has ended. Each assertion returns it, so that assertions
/// chain.
pub struct Ran {
    line: String,
    /// This is the exit code, or 128 plus the signal that ended the program.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}: {self}");
        self
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(self.code != 0, "expected a failure: {self}");
        self
    }

    /// Asserts that standard output or standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.has(text), "expected {text:?}: {self}");
        self
    }

    /// Asserts that neither standard output nor standard error contains `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.has(text), "did not expect {text:?}: {self}");
        self
    }

    /// Parses standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {self}"),
        }
    }

    fn has(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(f, "`{line}` exited {code}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
