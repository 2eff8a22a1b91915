//! Decides which of the proof's checks run, and in what order. docs/proof.md describes each check.

mod checks;
mod limits;
mod models;
mod mounts;
mod network;
mod probe;
mod restrictions;
mod settings;
mod tokens;

use anyhow::{Context, anyhow, ensure};
use ringwall_confine::links;
use ringwall_protocol::page::{Check, Report, Settings, Status};

use crate::confinement::Confinement;
use crate::page::PageClient;
use checks::{CheckResult, Observation, add_warning, check, report};
use network::CanarySession;
use restrictions::LandlockNeed;

/// Holds the result of a proof, whether it passed or not.
pub(crate) struct Proof {
    pub(crate) report: Report,
    settings: Option<Settings>,
}

/// Shows that a proof passed. The agent's command cannot be built without this value.
pub(crate) struct Proven(Settings);

/// Runs every check, and gives the proxy the result for its log.
pub(crate) fn full(confinement: &Confinement) -> Proof {
    let (mut checks, proxy) = reach_proxy();
    let settings = proxy.as_ref().map(|(_, settings)| settings);
    let [process, landlock, seccomp] = own_restrictions(confinement, need_of(settings));
    let session = proxy.as_ref().and_then(|(page, settings)| {
        let tried =
            CanarySession::begin(page).and_then(|session| Ok((session.run(settings)?, session)));
        let (found, session) = tried.map_err(|error| checks.push(no_proxy(error))).ok()?;
        checks.extend(found);
        Some(session)
    });
    for id in network::CHECK_IDS {
        if checks.iter().all(|check| check.id != id) {
            checks.push(check(id, Ok(Observation::Skip("not tried, after that failure".into()))));
        }
    }
    checks.extend([with_signals(process), landlock, seccomp]);
    checks.push(check("root", restrictions::root()));
    checks.push(check("limits", limits::check(settings)));
    checks.push(check("mounts", mounts::check()));
    checks.extend(settings.and_then(settings::policy_file).map(|found| check("policy", found)));
    checks.sort_by_key(|check| network::LISTED_LAST.contains(&check.id.as_str()));
    for (id, text) in settings.iter().flat_map(|settings| &settings.warnings) {
        add_warning(&mut checks, id, text);
    }
    if let Some(Err(error)) = session.map(|session| session.end(&report(checks.clone()))) {
        checks.push(check("audit", Err(error.context("the proof could not be logged"))));
    }
    Proof { report: report(checks), settings: proxy.map(|(_, settings)| settings) }
}

/// Checks what can differ for a later process, such as one from `docker exec --user root`.
pub(crate) fn on_entry(confinement: &Confinement) -> Proof {
    let (mut checks, proxy) = reach_proxy();
    let settings = proxy.map(|(_, settings)| settings);
    checks.extend(own_restrictions(confinement, need_of(settings.as_ref())));
    Proof { report: report(checks), settings }
}

/// Runs the checks that need no proxy. Landlock is optional here, since there is no policy to
/// require it.
pub(crate) fn offline(confinement: &Confinement) -> Report {
    let mut checks = vec![check("cell.sealed", sealed())];
    checks.extend(own_restrictions(confinement, LandlockNeed::WhereItWorks));
    report(checks)
}

/// Runs the checks that say what a machine lacks, as a policy with no settings would.
pub(crate) fn of_machine(confinement: &Confinement) -> Report {
    let [process, landlock, seccomp] = own_restrictions(confinement, LandlockNeed::Required);
    report(vec![
        with_signals(process),
        landlock,
        seccomp,
        check("limits", limits::check(None)),
        check("mounts", mounts::check()),
    ])
}

impl Proof {
    pub(crate) fn passed(self) -> anyhow::Result<Proven> {
        let settings = self.settings.filter(|_| self.report.ok);
        settings.map(Proven).context("the proof failed, so nothing was started")
    }
}

impl Proven {
    pub(crate) fn settings(&self) -> &Settings {
        &self.0
    }
}

/// Finds the proxy and fetches its settings. Nothing is sent unless the cell is sealed, because
/// from any other namespace a probe could really leave.
fn reach_proxy() -> (Vec<Check>, Option<(PageClient, Settings)>) {
    let mut checks = vec![check("cell.sealed", sealed())];
    if checks[0].status == Status::Fail {
        return (checks, None);
    }
    let reached = PageClient::find().and_then(|page| Ok((page.ask("GET", "/settings")?, page)));
    let reached = reached.map_err(|error| checks.push(no_proxy(error))).ok();
    (checks, reached.map(|(settings, page)| (page, settings)))
}

fn no_proxy(error: anyhow::Error) -> Check {
    check("canary.allowed", Err(error))
}

fn sealed() -> CheckResult {
    let leaving = links::leaving().map_err(|error| anyhow!("cannot list the links: {error}"))?;
    ensure!(
        leaving.is_empty(),
        "{} leads out of the sandbox: the agent must share the wall's network and have no other",
        leaving.join(", ")
    );
    Ok(Observation::Pass("no network link leaves the sandbox".into()))
}

fn need_of(settings: Option<&Settings>) -> LandlockNeed {
    match settings {
        Some(Settings { landlock_optional: true, .. }) => LandlockNeed::Optional,
        _ => LandlockNeed::Required,
    }
}

/// Completes the confinement with Landlock, and checks all of it. No other thread may be running.
fn own_restrictions(confinement: &Confinement, need: LandlockNeed) -> [Check; 3] {
    [
        check("process", restrictions::process(confinement)),
        check("landlock", restrictions::landlock(need)),
        check("seccomp", restrictions::seccomp()),
    ]
}

/// Adds to the check `process` a part that needs a second process. A command that enters later goes
/// without it, since the sandbox may have no room left for one.
fn with_signals(process: Check) -> Check {
    match restrictions::signals() {
        Err(error) if process.status != Status::Fail => check("process", Err(error)),
        _ => process,
    }
}
