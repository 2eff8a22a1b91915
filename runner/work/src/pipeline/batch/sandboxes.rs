//! What all the sandboxes of a batch have in common.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use ringwall_policy::{GATES_ROLE, Work};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Launcher, Plan};

use super::lanes::Lanes;
use crate::pipeline::{ProjectContext, Roles};
use crate::skills::SandboxSkills;
use crate::store::Stage;
use crate::workspace::{CloneReaders, Workspace};

/// The launcher, the image and the skills from which each sandbox of a batch is made.
pub struct BatchSandboxes {
    pub launcher: Launcher,
    /// This plan has the image, and nothing of any one step.
    pub(in crate::pipeline) template: Plan,
    skills: Option<SandboxSkills>,
    user: Arc<Work>,
    pub(in crate::pipeline) lanes: Lanes,
}

impl BatchSandboxes {
    /// Readies the engine, and an image that has the harnesses of these stages.
    pub(super) async fn prepare(
        context: &ProjectContext,
        launcher: Launcher,
        stages: &[Stage],
    ) -> Result<BatchSandboxes> {
        let skills = context.roles().skills()?;
        launcher.prepare().await?;
        let for_image = context.roles().for_image(stages)?;
        let mut template = launcher.plan("work", for_image, PathBuf::new()).await?;
        template.accepted = context.accepted.clone();
        let user = context.roles().user.clone();
        Ok(BatchSandboxes { launcher, template, skills, user, lanes: Lanes::of_machine() })
    }

    /// Plans a sandbox with this role's share of the policy, this workspace and this home.
    pub fn plan(&self, role: &str, workspace: &Workspace, access: Access, home: PathBuf) -> Plan {
        let mut plan = Plan {
            home,
            adjust: Roles::narrowing(role, self.user.clone()),
            ..self.template.clone()
        };
        plan.purpose = role.to_owned();
        plan.shares.push(workspace.folder().share(access));
        plan.labels.extend(workspace.folder().labels());
        plan.env.insert("RINGWALL_ROLE".to_owned(), role.to_owned());
        if let Some(skills) = self.skills.as_ref().filter(|_| role != GATES_ROLE) {
            skills.add_to(&mut plan);
        }
        plan
    }

    /// Returns what reads a step's clone, in which the machine itself must never run git.
    pub(in crate::pipeline) fn readers(&self) -> CloneReaders {
        CloneReaders { launcher: self.launcher.clone(), image: self.template.image.clone() }
    }
}
