//! A socket that relays to the real engine, and can fail in the ways that a real connection does.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::Project;

#[derive(Clone)]
pub struct EngineRelay {
    /// This is the value for `DOCKER_HOST`.
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    clients: Vec<UnixStream>,
    refused: Option<&'static str>,
    refused_once: Option<&'static str>,
    cut_at: Option<&'static str>,
    cut_one_at: Option<&'static str>,
    is_down: bool,
    cuts: u32,
}

impl EngineRelay {
    pub fn start(project: &Project) -> EngineRelay {
        let path = project.scratch("engine");
        let listener = UnixListener::bind(&path).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
        let address = format!("unix://{}", path.display());
        let relay = EngineRelay { address, state: Arc::default() };
        let shared = relay.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = shared.clone();
                thread::spawn(move || relay.serve(&client));
            }
        });
        relay
    }

    /// Answers each request that has `text` with an error, or none if there is no text.
    pub fn refuse(&self, text: Option<&'static str>) {
        self.state.lock().unwrap().refused = text;
    }

    /// Answers the next request that has `text` with an error.
    pub fn refuse_once(&self, text: &'static str) {
        self.state.lock().unwrap().refused_once = Some(text);
    }

    pub fn has_refused_once(&self) -> bool {
        self.state.lock().unwrap().refused_once.is_none()
    }

    /// Cuts every open connection.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.cuts += 1;
        for client in state.clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Cuts every open connection at the next request that has `text`. The engine still gets that
    /// request, but its answer is lost.
    pub fn cut_at(&self, text: &'static str) {
        self.state.lock().unwrap().cut_at = Some(text);
    }

    /// Cuts the one connection that next carries `text`, and no other.
    pub fn cut_one_at(&self, text: &'static str) {
        self.state.lock().unwrap().cut_one_at = Some(text);
    }

    /// While the relay is down, it closes each new connection at once.
    pub fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    pub fn cuts(&self) -> u32 {
        self.state.lock().unwrap().cuts
    }

    fn serve(&self, mut client: &UnixStream) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        if state.is_down {
            return Ok(());
        }
        state.clients.push(client.try_clone()?);
        drop(state);
        let mut engine = UnixStream::connect(crate::engine_api::socket())?;
        let (mut from, mut to) = (engine.try_clone()?, client.try_clone()?);
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let request = String::from_utf8_lossy(&buffer[..length]);
            let mut state = self.state.lock().unwrap();
            let is_refused = state.refused.is_some_and(|text| request.contains(text))
                || state.refused_once.take_if(|text| request.contains(*text)).is_some();
            let is_cut = state.cut_at.take_if(|text| request.contains(*text)).is_some();
            if state.cut_one_at.take_if(|text| request.contains(*text)).is_some() {
                state.cuts += 1;
                client.shutdown(Shutdown::Both)?;
            }
            drop(state);
            if is_refused {
                client.write_all(b"HTTP/1.1 500 Busy\r\ncontent-length: 0\r\n\r\n")?;
                break;
            }
            if is_cut {
                self.cut();
            }
            engine.write_all(&buffer[..length])?;
        }
        engine.shutdown(Shutdown::Write)
    }
}
