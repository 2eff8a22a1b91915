//! Holds the choice of engine, which the program's `main` makes. Everything below the command line
//! is handed an engine, and knows only its trait.

mod both;

use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::{own_program, ui};
use ringwall_kubernetes::Kubernetes;
use ringwall_policy::EngineKind;
use ringwall_sandbox::{Engine, Launcher, Options};
use ringwall_work::harness::{user_defaults, user_defaults_text};

use self::both::{BothEngines, DockerImages};

/// A choice is a function that gives the engine each time that a command needs one.
pub type EngineChoice = fn() -> Arc<dyn Engine>;

static CHOICE: OnceLock<EngineChoice> = OnceLock::new();

/// The command line or the environment has asked for this one.
static ASKED: OnceLock<EngineKind> = OnceLock::new();

/// Has [`of_user`] start sandboxes on `kind`, here and in whatever `ringwall` this one starts.
pub fn ask_for(kind: EngineKind) {
    ASKED.get_or_init(|| kind);
    let names = EngineKind::ALL.iter().filter(|(_, known)| *known == kind);
    own_program::pass_on(names.map(|(name, _)| format!("--engine={name}")).collect());
}

/// Says where new sandboxes start. If the user's settings cannot be read and may name the cluster, that
/// is chosen, so that their fault is reported and nothing starts here by mistake.
pub fn kind() -> EngineKind {
    let may_name_cluster = || user_defaults_text().is_ok_and(|text| text.contains("kubernetes"));
    *ASKED.get_or_init(|| match user_defaults() {
        Ok(defaults) => defaults.engine,
        Err(_) if may_name_cluster() => EngineKind::Kubernetes,
        Err(_) => EngineKind::Docker,
    })
}

/// This is the program's own [`EngineChoice`].
pub fn of_user() -> Arc<dyn Engine> {
    Arc::new(BothEngines::new(kind(), kubernetes()))
}

/// Gives the user's cluster. There is one for the process, since a login to it may take seconds.
pub fn kubernetes() -> Kubernetes {
    static SHARED: LazyLock<Kubernetes> = LazyLock::new(|| {
        Kubernetes::new(user_defaults().map(|defaults| defaults.kubernetes), Box::new(DockerImages))
    });
    SHARED.clone()
}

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
