//! A session is a `ringwall run --detach`: a runner in the background, which keeps its command's screen
//! for whoever attaches.

mod background;
mod drawing;
mod folder;
mod screen;
mod server;
mod viewer;
mod wire;

pub use self::background::start_in_background;
pub use self::folder::{Phase, SessionFolder, SessionState};
pub use self::server::Session;
pub use self::wire::{Frame, connect};

/// A session that is started without a terminal says that it has this kind.
pub const USUAL_TERMINAL: &str = "xterm-256color";
