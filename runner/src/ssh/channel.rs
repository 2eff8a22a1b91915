//! This module runs the command of one ssh channel, confined as `ringwall connect` would have it.

use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::error::Exit;
use ringwall_sandbox::engine::{Attached, Chunk, Command, Input, Instance, Output, Stdio, Streams};
use russh::server::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::AsyncWriteExt;

pub(super) const SFTP: &str = "sftp";

/// This is the protocol's number for standard error.
const STDERR: u32 = 1;

/// Editors open their terminals with `$SHELL`.
const WITH_SHELL: &str = r#"export SHELL="$(command -v bash || echo /bin/sh)"; exec "$SHELL" "$@""#;

const SFTP_SERVER: &str = r#"for folder in /usr/lib/openssh /usr/lib/ssh /usr/libexec/openssh; do
    [ ! -x "$folder/sftp-server" ] || exec "$folder/sftp-server"
done
echo 'ringwall: the image has no SFTP server; add "openssh-sftp-server" to `packages` under [sandbox]' >&2
exit 127"#;

pub(super) async fn serve(channel: Channel<Msg>, instance: Arc<dyn Instance>) -> Result<()> {
    let (mut requests, replies) = channel.split();
    let code = match run(&mut requests, &replies, &*instance).await {
        Ok(code) => code,
        Err(error) => {
            let message =
                format!("ringwall: {}\n", ringwall_base::text::escape(&format!("{error:#}")));
            replies.extended_data_bytes(STDERR, message).await?;
            Exit::SANDBOX.0
        }
    };
    replies.exit_status(code.into()).await?;
    replies.eof().await?;
    Ok(replies.close().await?)
}

async fn run(
    requests: &mut ChannelReadHalf,
    replies: &ChannelWriteHalf<Msg>,
    instance: &dyn Instance,
) -> Result<u8> {
    let mut terminal = None;
    let (script, arguments) = loop {
        match requests.wait().await.context("the client has gone")? {
            ChannelMsg::RequestPty { term, col_width, row_height, .. } => {
                terminal = Some((term, size(col_width, row_height)));
            }
            ChannelMsg::RequestShell { .. } => break (WITH_SHELL, vec!["-l".to_owned()]),
            ChannelMsg::Exec { command, .. } => {
                let command =
                    String::from_utf8(command).context("the command is not UTF-8 text")?;
                break (WITH_SHELL, vec!["-c".to_owned(), command]);
            }
            ChannelMsg::RequestSubsystem { name, .. } if name == SFTP => {
                break (SFTP_SERVER, Vec::new());
            }
            _ => {}
        }
    };
    let mut command = Command::new(["/bin/sh", "-c", script, "sh"]);
    command.arguments.extend(arguments);
    command.env.extend(terminal.iter().map(|(kind, _)| ("TERM".to_owned(), kind.clone())));
    let stdio = if terminal.is_some() { Stdio::Terminal } else { Stdio::Pipes };
    let (process, Streams { input, output }) = instance.enter(command, stdio).await?;
    if let Some((_, size)) = terminal {
        // Resizing fails once the process has ended, which its output shows too.
        let _ = process.resize(size).await;
    }
    tokio::select! {
        sent = send(output, replies) => sent?,
        () = receive(requests, input, stdio, &*process) => anyhow::bail!("the client has gone"),
    }
    process.wait().await
}

async fn send(mut output: Output, replies: &ChannelWriteHalf<Msg>) -> Result<()> {
    while let Some(chunk) = output.next().await? {
        match chunk {
            Chunk::Stdout(bytes) => replies.data_bytes(bytes).await?,
            Chunk::Stderr(bytes) => replies.extended_data_bytes(STDERR, bytes).await?,
        }
    }
    Ok(())
}

/// Passes input on until the client closes the channel. A process is free to read none of it.
async fn receive(
    requests: &mut ChannelReadHalf,
    mut input: Input,
    stdio: Stdio,
    process: &dyn Attached,
) {
    loop {
        match requests.wait().await {
            Some(ChannelMsg::Data { data }) => {
                drop(input.write_all(&data).await.and(input.flush().await))
            }
            // An engine takes the end of a terminal's input for the end of its output too.
            Some(ChannelMsg::Eof) if stdio == Stdio::Pipes => drop(input.shutdown().await),
            Some(ChannelMsg::WindowChange { col_width, row_height, .. }) => {
                drop(process.resize(size(col_width, row_height)).await);
            }
            Some(ChannelMsg::Close) | None => return,
            Some(_) => {}
        }
    }
}

fn size(columns: u32, rows: u32) -> (u16, u16) {
    (columns.try_into().unwrap_or(u16::MAX), rows.try_into().unwrap_or(u16::MAX))
}
