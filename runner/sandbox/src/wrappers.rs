//! This module puts wrappers before some programs of the image. Init puts their folder on `PATH`.

use anyhow::Result;

use crate::engine::{Access, Share};
use crate::{Launcher, Plan};

const SCRIPT: &[u8] = include_bytes!("wrapper.sh");
const FOLDER: &str = "/ringwall/bin";

/// These need root, so their wrappers say what to write in the policy.
const FOR_ROOT: [&str; 3] = ["sudo", "apt", "apt-get"];

/// Debian's login shells drop the `PATH` that they were given, and harnesses start such shells.
const PROFILE: (&str, &str) =
    ("/etc/profile.d/zz-ringwall.sh", "PATH=${RINGWALL_PATH:+$RINGWALL_PATH:}$PATH\n");

impl Launcher {
    /// Gives `plan` what an agent needs to install its own tools.
    pub(crate) fn add_tool_support(&self, plan: &mut Plan) -> Result<()> {
        self.wrap(plan, &FOR_ROOT)?;
        self.add_file(plan, PROFILE.0, PROFILE.1.as_bytes())
    }

    /// Puts `wrapper.sh` before each of `programs`.
    pub fn wrap(&self, plan: &mut Plan, programs: &[&str]) -> Result<()> {
        let script = self.stand_in(SCRIPT, 0o755)?;
        let share = |program| Share::new(&script, format!("{FOLDER}/{program}"), Access::Read);
        plan.shares.extend(programs.iter().map(share));
        Ok(())
    }
}
