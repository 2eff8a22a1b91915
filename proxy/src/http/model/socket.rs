//! Carries a WebSocket to OpenAI's Responses API, on which each message from the cell is a call.
//!
//! An event does not always say which call it belongs to. So one call runs at a time, and the next
//! waits for its end.

use std::io;
use std::sync::Arc;

use hyper::StatusCode;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use ringwall_policy::Question;
use tokio::io::{ReadHalf, WriteHalf, split};
use tokio::sync::{Mutex, watch};

use super::call::ModelCall;
use super::frames::{self, Message, MessageReader, Side};
use super::gate::ModelGate;
use crate::admission::{Decided, Refused};
use crate::http::record::response_fields;
use crate::models::{self, Inference, MAX_BODY_BYTES, ModelRefusal, Stage};
use crate::secrets::Masks;
use crate::wire::error::WireError;
use crate::wire::websocket::{CLOSE, TEXT};

type Stream = TokioIo<Upgraded>;

pub(crate) struct ModelSocket {
    pub(crate) gate: &'static ModelGate,
    pub(crate) route: Inference,
    /// This allowed the request that opened the socket, at `path`.
    pub(crate) opened: Decided,
    pub(crate) path: Arc<str>,
    pub(crate) masks: Arc<Masks>,
}

/// The two directions share this.
#[derive(Default)]
struct Lane {
    call: Option<Box<ModelCall>>,
    /// An error may now be the answer to an interruption, and so says nothing of the present call.
    /// That lasts until a later call has started.
    was_interrupted: bool,
}

struct Joined {
    socket: ModelSocket,
    to_cell: Mutex<WriteHalf<Stream>>,
    lane: watch::Sender<Lane>,
}

impl ModelSocket {
    /// Carries messages both ways, until either side ends.
    pub(crate) async fn join(self, cell: Stream, origin: Stream) -> io::Result<()> {
        let (from_cell, to_cell) = split(cell);
        let (from_origin, to_origin) = split(origin);
        let joined =
            Joined { socket: self, to_cell: to_cell.into(), lane: watch::Sender::default() };
        tokio::select! {
            ended = joined.carry_calls(from_cell, to_origin) => ended,
            ended = joined.carry_events(from_origin) => ended,
        }
    }
}

impl Joined {
    async fn carry_calls(
        &self,
        cell: ReadHalf<Stream>,
        mut origin: WriteHalf<Stream>,
    ) -> io::Result<()> {
        let ModelSocket { gate, opened, .. } = &self.socket;
        let mut cell = MessageReader::new(cell);
        loop {
            let Message { opcode, mut payload } = match cell.next().await {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                    return self
                        .tell(gate.refuse(opened, WireError::TooLarge(MAX_BODY_BYTES)))
                        .await;
                }
                message => message?,
            };
            let admitted =
                match opcode {
                    TEXT => self.admit(&payload).await,
                    CLOSE.. => Ok(true),
                    _ => Err(gate
                        .refuse(opened, ModelRefusal::Unreadable("a message is not text".into()))),
                };
            match admitted {
                Ok(true) => frames::write(&mut origin, Side::Origin, opcode, &mut payload).await?,
                Ok(false) => {}
                Err(refused) => self.tell(refused).await?,
            }
        }
    }

    /// Judges and records one message, and says whether there is any use in sending it.
    async fn admit(&self, message: &[u8]) -> Result<bool, Refused> {
        let ModelSocket { gate, route, opened, path, .. } = &self.socket;
        let question = Question::Request { target: opened.permit().target(), method: "GET", path };
        let mut decided = gate.admission.decide(question, opened.notes.clone()).await?;
        let asked = gate.judge(&mut decided, route, message)?;
        let mut lane = self.lane.subscribe();
        if asked.is_interruption {
            let is_waiting = |call: &ModelCall| call.reply.stage() == Stage::Waiting;
            drop(lane.wait_for(|lane| !lane.call.as_deref().is_some_and(is_waiting)).await);
            let is_running = lane.borrow().call.is_some();
            self.lane.send_modify(|lane| lane.was_interrupted |= is_running);
            return gate.admission.record_without_dial(&mut decided).map(|_| is_running);
        }
        drop(lane.wait_for(|lane| lane.call.is_none()).await);
        let mut call = gate.begin(&decided, route, asked).await?;
        let recorded = gate.admission.record_without_dial(&mut decided)?;
        if let Some(call) = &mut call {
            call.note_sent(response_fields(
                &decided,
                recorded,
                Ok(StatusCode::SWITCHING_PROTOCOLS),
            ));
        }
        self.lane.send_modify(|lane| lane.call = call);
        Ok(true)
    }

    async fn carry_events(&self, origin: ReadHalf<Stream>) -> io::Result<()> {
        let mut origin = MessageReader::new(origin);
        loop {
            let Message { opcode, mut payload } = origin.next().await?;
            let mut is_in_doubt = false;
            if opcode < CLOSE {
                self.lane.send_modify(|lane| is_in_doubt = lane.read(&payload));
            }
            let mut masked = self.socket.masks.masked(&payload);
            let payload = masked.as_deref_mut().unwrap_or(&mut payload);
            frames::write(&mut *self.to_cell.lock().await, Side::Cell, opcode, payload).await?;
            if is_in_doubt {
                return Ok(());
            }
        }
    }

    async fn tell(&self, Refused { explanation, cause }: Refused) -> io::Result<()> {
        let error = models::error_body(
            self.socket.route.api,
            cause.model_status(),
            cause.code(),
            &explanation,
        );
        let mut error = error.to_string().into_bytes();
        frames::write(&mut *self.to_cell.lock().await, Side::Cell, TEXT, &mut error).await
    }
}

impl Lane {
    /// Gives an event to the present call. Says whether the model may go on without being measured,
    /// in which case the socket must end.
    fn read(&mut self, event: &[u8]) -> bool {
        let Some(call) = &mut self.call else { return false };
        let was_waiting = call.reply.stage() == Stage::Waiting;
        call.reply.event(event);
        self.was_interrupted &= !(was_waiting && call.reply.stage() == Stage::Running);
        if call.reply.stage() == Stage::Rejected && self.was_interrupted {
            call.reply.set_stage(Stage::Broken);
        }
        let stage = call.reply.stage();
        self.call.take_if(|_| matches!(stage, Stage::Ended | Stage::Rejected));
        stage == Stage::Broken
    }
}
