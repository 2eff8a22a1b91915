//! Holds the choice of engine, which the program's `main` makes. Everything below the command line
//! is handed an engine, and knows only its trait.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_sandbox::{Engine, Launcher, Options};

/// A choice is a function that gives the engine each time that a command needs one.
pub type EngineChoice = fn() -> Arc<dyn Engine>;

static CHOICE: OnceLock<EngineChoice> = OnceLock::new();

/// Sets the engine for the whole process. Only the first call counts.
pub fn choose(choice: EngineChoice) {
    CHOICE.get_or_init(|| choice);
}

/// Gives the engine that runs this user's sandboxes. It is first contacted when it is first needed.
pub fn chosen() -> Arc<dyn Engine> {
    CHOICE.get().expect("`cli::main` has chosen an engine")()
}

/// Brings the log of the current project's Compose sandbox up to date, where the engine writes another
/// copy than the one that is read here.
pub async fn fetch_unattended_log() {
    let Ok(project) = Project::current() else { return };
    if let Err(error) = chosen().fetch_unattended_log(&project).await {
        ui::warn(format_args!(
            "the log of Compose's sandbox may lack its latest records: {error:#}"
        ));
    }
}

/// A launcher on that engine, which has yet to be prepared.
pub fn launcher(project: &Project, options: Options) -> Launcher {
    Launcher::new(chosen(), project, options)
}

pub async fn prepared_launcher(project: &Project, options: Options) -> Result<Launcher> {
    let launcher = launcher(project, options);
    launcher.prepare().await.map(|()| launcher)
}
