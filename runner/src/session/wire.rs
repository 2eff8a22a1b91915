//! This module frames what a session's runner and `ringwall attach` send each other.

use std::io;
use std::os::unix::net;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::SessionFolder;

/// The largest frame redraws a screen, with its history.
const MAX_FRAME_BYTES: u32 = 64 << 20;

/// This many frames may wait for a slow reader.
const MAX_QUEUED: usize = 64;

#[derive(Debug)]
pub enum Frame {
    /// These are keys on their way in, or output on its way out.
    Bytes(Bytes),
    /// The attached terminal has these columns and rows.
    Size(u16, u16),
    Notice(String),
}

pub struct Connection {
    pub incoming: BoxStream<'static, Frame>,
    pub outgoing: mpsc::Sender<Frame>,
    /// This ends once `outgoing` is dropped and all of it is written.
    pub(super) writer: JoinHandle<io::Result<()>>,
}

pub fn connect(folder: &SessionFolder) -> io::Result<Connection> {
    let socket = folder.with_socket(net::UnixStream::connect)?;
    socket.set_nonblocking(true)?;
    Ok(Connection::new(UnixStream::from_std(socket)?))
}

impl Connection {
    pub(super) fn new(socket: UnixStream) -> Connection {
        let (reader, mut writer) = socket.into_split();
        let next = |mut reader| async { Some((read(&mut reader).await.ok()?, reader)) };
        let (outgoing, mut queue) = mpsc::channel(MAX_QUEUED);
        let writer = tokio::spawn(async move {
            while let Some(frame) = queue.recv().await {
                write(&mut writer, frame).await?;
            }
            Ok(())
        });
        Connection { incoming: stream::unfold(reader, next).fuse().boxed(), outgoing, writer }
    }
}

async fn read(socket: &mut OwnedReadHalf) -> io::Result<Frame> {
    let kind = socket.read_u8().await?;
    let length = socket.read_u32().await?;
    let mut body = vec![0; length.min(MAX_FRAME_BYTES) as usize];
    socket.read_exact(&mut body).await?;
    match (kind, &body[..]) {
        _ if length > MAX_FRAME_BYTES => Err(io::ErrorKind::InvalidData.into()),
        (b'b', _) => Ok(Frame::Bytes(body.into())),
        (b's', &[a, b, c, d]) => {
            Ok(Frame::Size(u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])))
        }
        (b'n', text) => Ok(Frame::Notice(String::from_utf8_lossy(text).into_owned())),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

async fn write(socket: &mut OwnedWriteHalf, frame: Frame) -> io::Result<()> {
    let (kind, body) = match frame {
        Frame::Bytes(bytes) => (b'b', bytes),
        Frame::Size(columns, rows) => {
            (b's', [columns.to_be_bytes(), rows.to_be_bytes()].concat().into())
        }
        Frame::Notice(text) => (b'n', text.into()),
    };
    socket.write_all(&[&[kind], &(body.len() as u32).to_be_bytes()[..], &body].concat()).await
}
