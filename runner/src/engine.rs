//! Chooses the engine. Everything below the command line is handed one, and knows only its trait.

use std::sync::Arc;

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_docker::Docker;
use ringwall_sandbox::{Engine, Launcher, Options};

/// The engine that runs this user's sandboxes. It is first contacted when it is first needed.
pub fn chosen() -> Arc<dyn Engine> {
    Arc::new(Docker::default())
}

/// A launcher on that engine, which has yet to be prepared.
pub fn launcher(project: &Project, options: Options) -> Launcher {
    Launcher::new(chosen(), project, options)
}

pub async fn prepared_launcher(project: &Project, options: Options) -> Result<Launcher> {
    let launcher = launcher(project, options);
    launcher.prepare().await.map(|()| launcher)
}
