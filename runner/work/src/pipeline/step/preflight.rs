//! Keeps what the gates did before any work, for the other runs that start from the same code.
//!
//! A preflight only says which gates were red already. No verdict on work is ever reused.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ringwall_base::git::Commit;
use ringwall_base::sha256;
use ringwall_base::state::{make_private_folder, read_stored, write_whole};
use ringwall_policy::Gate;
use serde::{Deserialize, Serialize};

use super::StepSandboxes;
use crate::store::{GateResult, RunId, scrub};
use crate::{setup, unit};

/// A gate may be red because a service was down, so a preflight with one serves only a batch's worth
/// of time.
const MAX_RED_AGE: Duration = Duration::from_secs(60 * 60);

/// The sole right to run one set of gates on one commit, under one policy and one image.
pub(super) struct Preflight {
    /// This is the default branch's commit, if the run's own only adds the prose of units to that.
    pub(super) commit: Commit,
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    run: String,
    gates: Vec<GateResult>,
}

impl Preflight {
    /// Waits until no other run is running the same preflight.
    pub(super) async fn take(sandboxes: StepSandboxes<'_>, gates: &[Gate]) -> Result<Preflight> {
        let StepSandboxes { context, batch, step, halts, .. } = sandboxes;
        let own = &step.start.commit;
        let fork = unit::fork_with_same_code(&context.repository, own, &context.upstream.tip()?)?;
        let commit = fork.unwrap_or_else(|| own.clone());
        let commands: Vec<_> = gates.iter().map(|gate| (&gate.name, &gate.run)).collect();
        let image = batch.launcher.engine().image_id(&batch.template.image).await?;
        let key = serde_json::to_vec(&(&commit, commands, image, context.accepted.text()))?;
        let key = sha256::short(key, 32);
        let path = context.project.state().path().join(setup::FOLDER).join("preflights").join(&key);
        let turn = setup::take_turn(&context.project, "preflight", &key, || Ok(()));
        Ok(Preflight { commit, path, _lock: halts.unless_halted(turn).await? })
    }

    /// Returns the results of an earlier run, with its name. They use none of this run's time.
    pub(super) fn earlier(&self) -> Option<(Vec<GateResult>, String)> {
        let Kept { run, mut gates } = serde_json::from_str(&read_stored(&self.path).ok()??).ok()?;
        let limit = if gates.iter().all(GateResult::passed) { setup::MAX_AGE } else { MAX_RED_AGE };
        gates.iter_mut().for_each(|gate| gate.seconds = 0.0);
        (!is_older(&self.path, limit)).then_some((gates, run))
    }

    /// Keeps `results`, unless a gate was stopped, which says more of the machine than of the code.
    pub(super) fn keep(self, run: RunId, results: &[GateResult]) -> Result<()> {
        if results.is_empty() || results.iter().any(|gate| gate.exit.is_none()) {
            return Ok(());
        }
        let folder = self.path.parent().unwrap_or(&self.path);
        make_private_folder(folder)?;
        for old in
            fs::read_dir(folder)?.flatten().filter(|entry| is_older(&entry.path(), setup::MAX_AGE))
        {
            // Another run may be deleting it too.
            let _ = fs::remove_file(old.path());
        }
        let scrubbed = |gate: &GateResult| GateResult {
            output: scrub(&gate.output),
            passed_output: String::new(),
            ..gate.clone()
        };
        let kept = Kept { run: run.to_string(), gates: results.iter().map(scrubbed).collect() };
        write_whole(&self.path, serde_json::to_vec(&kept)?)
    }
}

fn is_older(path: &Path, limit: Duration) -> bool {
    let written = path.metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > limit))
}
