//! This module keeps the accepted policy. An edit in the checkout never takes effect by itself,
//! since an agent may have made it.

mod snapshot;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::state::{read_stored, write_whole};
use ringwall_base::ui;
use ringwall_base::version::{Damaged, REPAIR};
use ringwall_base::{policy_file, version};
use ringwall_policy::Policy;
use ringwall_policy::diff::Diff;

pub use self::snapshot::Snapshot;
use crate::baseline;

/// Every command that may have to ask about the policy takes this flag.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Consent {
    /// Accept what ringwall.toml widens, without asking
    #[arg(long, short)]
    pub yes: bool,
}

/// Accepts the checkout's policy and returns it. If it widens the accepted policy, the user is
/// asked first.
pub fn load(project: &Project, consent: Consent) -> Result<Snapshot> {
    let file = policy_file::read_if_present(&project.policy_path())?;
    let proposed = Snapshot::of(project, file.as_deref())?;
    review(project, &proposed, consent)?;
    store(project, &proposed)?;
    Ok(proposed)
}

/// Returns the policy that was last accepted, whatever the checkout says. Nothing is asked.
pub fn accepted(project: &Project) -> Result<Option<Snapshot>> {
    let path = project.state().accepted_path();
    let Some(text) = read_stored(&path)? else { return Ok(None) };
    Snapshot::parse(text).map(Some).or_else(|error| {
        refuse_newer(project)?;
        let failure =
            Failure::system(error).hint(format!("{REPAIR}, then `ringwall policy apply`"));
        Err(failure).context(Damaged(format!("the accepted policy {}", path.display())))
    })
}

/// Does what [`accepted`] does, but only warns of a damaged policy. It is for commands that only
/// show things.
pub fn accepted_unless_damaged(project: &Project) -> Result<Option<Snapshot>> {
    match accepted(project) {
        Err(error) if error.is::<Damaged>() => {
            version::warn_of_damage(error);
            Ok(None)
        }
        read => read,
    }
}

/// Fails if a newer Ringwall wrote the accepted policy.
pub fn refuse_newer(project: &Project) -> Result<()> {
    let path = project.state().accepted_path();
    let text = read_stored(&path)?;
    let document = text.as_deref().and_then(|text| toml_edit::Document::parse(text).ok());
    let found =
        document.and_then(|document| u64::try_from(document.get("version")?.as_integer()?).ok());
    version::check(path.display(), found.unwrap_or(0), ringwall_policy::VERSION as u32)
}

/// Returns what accepting the checkout's policy would change.
pub fn pending(project: &Project) -> Result<Diff> {
    let file = policy_file::read_if_present(&project.policy_path())?;
    let proposed = Snapshot::of(project, file.as_deref())?;
    let old = accepted(project)?;
    let nothing = Policy::default();
    Ok(Diff::between(old.as_ref().map_or(&nothing, Snapshot::policy), proposed.policy()))
}

/// Shows what `proposed` changes, and fails unless it widens nothing or the user says yes.
pub fn review(project: &Project, proposed: &Snapshot, consent: Consent) -> Result<()> {
    baseline::bind(proposed.text())?;
    let old = accepted(project)?;
    let nothing = Policy::default();
    let diff = Diff::between(old.as_ref().map_or(&nothing, Snapshot::policy), proposed.policy());
    if diff.is_empty() {
        return Ok(());
    }
    ui::note(format_args!("{POLICY_FILE} differs from the accepted policy:\n{diff}"));
    if consent.yes || !diff.widens() {
        return Ok(());
    }
    match ui::confirm("This widens the policy. Accept it?")? {
        Some(true) => Ok(()),
        Some(false) => bail!(Failure::no("the policy was not accepted")),
        None => bail!(
            Failure::decide(format!("{POLICY_FILE} widens the accepted policy"))
                .hint("run `ringwall policy apply` in a terminal, or pass --yes")
        ),
    }
}

/// Makes `snapshot` the accepted policy. The runners of running sandboxes follow by themselves.
pub fn store(project: &Project, snapshot: &Snapshot) -> Result<()> {
    let path = project.state().accepted_path();
    if read_stored(&path)?.as_deref() != Some(snapshot.text()) {
        refuse_newer(project)?;
        project.state().folder("accepted")?;
        write_whole(&path, snapshot.text())?;
    }
    project.state().note_root(project.root())
}
