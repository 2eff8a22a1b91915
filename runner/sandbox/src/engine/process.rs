//! Commands in a sandbox, with their input, output and exit code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

/// This much of a command's complaints is enough to see the cause.
const STDERR_BYTES: usize = 4096;

/// A [`Pipe`] holds as much in each direction as one of the kernel does.
const PIPE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The program and its arguments.
    pub arguments: Vec<String>,
    /// These are added to the sandbox's own variables.
    pub env: BTreeMap<String, String>,
    /// All of its standard input. It need not read any.
    pub input: Vec<u8>,
}

/// A command that the runner has started for itself.
#[async_trait]
pub trait Process: Send {
    /// The next output, or `None` at its end.
    async fn output(&mut self) -> Result<Option<Chunk>>;

    /// Waits for the exit code, once the output has ended. If the engine has none, that is an error,
    /// and never success.
    async fn exit_code(&mut self) -> Result<u8>;

    /// Whether the last output is some that an earlier runner has seen already.
    fn is_replaying(&self) -> bool {
        false
    }
}

/// A process whose [`Streams`] are joined to a person's terminal or pipes.
#[async_trait]
pub trait Attached: Send + Sync {
    /// Waits for the process to end, and gives its exit code.
    async fn wait(&self) -> Result<u8>;

    /// Sets the columns and rows of its terminal.
    async fn resize(&self, size: (u16, u16)) -> Result<()>;
}

/// A stream of bytes in both directions.
pub trait Pipe: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Pipe for T {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stdio {
    /// The process has no input, and the engine keeps its latest output.
    #[default]
    Logged,
    /// The process has pipes, and the engine keeps nothing.
    Pipes,
    Terminal,
}

pub struct Streams {
    /// Shutting this down ends the process's standard input.
    pub input: Input,
    pub output: Output,
}

pub type Input = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Output(BoxStream<'static, io::Result<Chunk>>);

/// Some output. All of a terminal's is `Stdout`.
#[derive(Debug, PartialEq, Eq)]
pub enum Chunk {
    Stdout(Bytes),
    Stderr(Bytes),
}

/// What a command left when it ended.
pub struct Finished {
    pub code: u8,
    /// Its standard output, in a file with no name, ready to be read from the start.
    pub stdout: File,
    /// The first few thousand bytes of its standard error.
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
#[error("a process in a container wrote more than {0} bytes")]
pub struct TooMuchOutput(pub u64);

impl Command {
    pub fn new(arguments: impl IntoIterator<Item = impl ToString>) -> Command {
        let arguments = arguments.into_iter().map(|argument| argument.to_string()).collect();
        Command { arguments, ..Command::default() }
    }
}

impl dyn Process {
    /// Reads the command to its end. It may print `limit` bytes on standard output.
    pub async fn finish(&mut self, limit: u64) -> Result<Finished> {
        let mut stdout = tempfile::tempfile()?;
        let mut stderr = Vec::new();
        let mut size = 0;
        while let Some(chunk) = self.output().await? {
            match chunk {
                Chunk::Stdout(bytes) => {
                    size += bytes.len() as u64;
                    if size > limit {
                        bail!(TooMuchOutput(limit));
                    }
                    stdout.write_all(&bytes)?;
                }
                Chunk::Stderr(bytes) if stderr.len() < STDERR_BYTES => stderr.extend(bytes),
                Chunk::Stderr(_) => {}
            }
        }
        stdout.rewind()?;
        let stderr = String::from_utf8_lossy(&stderr).trim().to_owned();
        Ok(Finished { code: self.exit_code().await?, stdout, stderr })
    }
}

impl Finished {
    /// Its standard output as text, or its complaint if it failed.
    pub fn text(self) -> Result<String> {
        if self.code != 0 {
            bail!("{} (exit {})", self.stderr, self.code);
        }
        Ok(io::read_to_string(self.stdout)?)
    }
}

impl Streams {
    /// Joins a process's stdin and stdout into one pipe. Dropping it ends the process's input.
    pub fn into_pipe(self) -> Box<dyn Pipe> {
        let Streams { mut input, mut output } = self;
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let (mut from_near, mut to_near) = tokio::io::split(far);
        tokio::spawn(async move {
            let receive = async {
                while let Some(chunk) = output.next().await? {
                    if let Chunk::Stdout(bytes) = chunk {
                        to_near.write_all(&bytes).await?;
                    }
                }
                Ok(())
            };
            tokio::select! {
                received = receive => received,
                sent = tokio::io::copy(&mut from_near, &mut input) => sent.map(drop),
            }
        });
        Box::new(near)
    }

    /// The streams of a process that takes no input and shows no output.
    pub fn empty() -> Streams {
        Streams { input: Box::new(tokio::io::sink()), output: Output::new(stream::empty()) }
    }
}

impl Output {
    pub fn new(chunks: impl Stream<Item = io::Result<Chunk>> + Send + 'static) -> Output {
        Output(chunks.boxed())
    }

    /// The next output, or `None` at its end.
    pub async fn next(&mut self) -> io::Result<Option<Chunk>> {
        self.0.next().await.transpose()
    }

    /// All of stdout and of stderr. More than `limit` bytes is an error.
    pub async fn collect(mut self, limit: usize) -> Result<(Vec<u8>, Vec<u8>)> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        while let Some(chunk) = self.next().await? {
            match chunk {
                Chunk::Stdout(bytes) => stdout.extend_from_slice(&bytes),
                Chunk::Stderr(bytes) => stderr.extend_from_slice(&bytes),
            }
            if stdout.len() + stderr.len() > limit {
                bail!(TooMuchOutput(limit as u64));
            }
        }
        Ok((stdout, stderr))
    }
}
