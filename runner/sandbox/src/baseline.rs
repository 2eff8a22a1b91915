//! This module applies the baseline that is installed on this machine.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::policy_file;
use ringwall_base::text::escape;
use ringwall_policy::baseline::{Baseline, Binding, Violation};
use ringwall_policy::{Entry, Policy};

/// The baseline is installed at this path. No flag, variable or file of a user or a project changes
/// that.
pub const INSTALLED: &str = "/etc/ringwall/baseline.toml";

/// This is a project's policy, checked against a baseline if there is one.
#[derive(Default)]
pub struct CheckedPolicy {
    /// The policy includes what an installed baseline adds, unless that baseline forbids it.
    pub policy: Policy,
    /// This is the baseline's [`title`].
    pub baseline: Option<String>,
    pub violations: Vec<Violation>,
}

impl CheckedPolicy {
    /// Checks the policy in `text`, which is `None` for a project with no file. A `given` baseline
    /// must be met by the file alone. Without one, this machine's baseline is applied. Errors call
    /// the file `name`.
    pub fn new(name: &Path, text: Option<&str>, given: Option<&Baseline>) -> Result<CheckedPolicy> {
        let written = policy_file::parse(name.display(), text)?;
        if let Some(baseline) = given {
            return Ok(CheckedPolicy::alone(written, baseline));
        }
        let Some(baseline) = installed()? else {
            return Ok(CheckedPolicy { policy: written, ..CheckedPolicy::default() });
        };
        let (policy, violations) = match baseline.bind(&ringwall_policy::snapshot(text)?)? {
            Binding::Bound(text) => (Policy::parse_snapshot(&text)?, Vec::new()),
            Binding::Refused(violations) => (written, violations),
        };
        Ok(CheckedPolicy { policy, baseline: Some(title(&baseline)), violations })
    }

    pub fn alone(policy: Policy, baseline: &Baseline) -> CheckedPolicy {
        CheckedPolicy {
            violations: baseline.violations(&policy),
            baseline: Some(title(baseline)),
            policy,
        }
    }
}

/// Returns the text that a proxy must follow for `snapshot`, or fails if the baseline forbids it.
pub fn bind(snapshot: &str) -> Result<String> {
    installed()?.map_or_else(|| Ok(snapshot.to_owned()), |baseline| bind_to(&baseline, snapshot))
}

/// Fails unless a sandbox that follows `snapshot` may be granted `entry`.
pub fn permit(snapshot: &str, entry: &Entry) -> Result<()> {
    let Some(baseline) = installed()? else { return Ok(()) };
    let bound = Policy::parse_snapshot(&bind_to(&baseline, snapshot)?)?;
    match &baseline.violations_of_grant(&bound, entry)[..] {
        [] => Ok(()),
        violations => bail!(refusal(&baseline, violations)),
    }
}

/// Reads this machine's baseline. One that is there but cannot be read is an error, and never
/// counts as no baseline.
pub fn installed() -> Result<Option<Baseline>> {
    match std::fs::symlink_metadata(INSTALLED) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        _ => read(Path::new(INSTALLED)).map(Some).context("cannot use this machine's baseline"),
    }
}

pub fn read(path: &Path) -> Result<Baseline> {
    let text = policy_file::read(path)?;
    Baseline::parse(&text).map_err(|error| policy_file::fault(path.display(), &error).into())
}

/// Returns the name by which messages refer to `baseline`.
fn title(baseline: &Baseline) -> String {
    baseline
        .name()
        .map_or("the baseline".into(), |name| format!("the baseline of {}", escape(name)))
}

fn bind_to(baseline: &Baseline, snapshot: &str) -> Result<String> {
    let unusable = Failure::no("the baseline cannot be applied").because(Cause::Policy);
    match baseline.bind(snapshot).context(unusable)? {
        Binding::Bound(text) => Ok(text),
        Binding::Refused(violations) => bail!(refusal(baseline, &violations)),
    }
}

fn refusal(baseline: &Baseline, violations: &[Violation]) -> Failure {
    let lines =
        violations.iter().map(|violation| format!("\n  {}", escape(&violation.to_string())));
    let lines: String = lines.collect();
    Failure::no(format!("{} forbids this. Compared with it, the policy:{lines}", title(baseline)))
        .because(Cause::Policy)
        .hint(format!("narrow the policy, or ask whoever keeps {INSTALLED}"))
}
