//! Skills reach a sandbox as a copy in the project's state, which is mounted read-only.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::sha256;
use ringwall_sandbox::Plan;
use ringwall_sandbox::engine::{Access, Share};

use super::Skill;
use super::skill::MANIFEST;
use crate::workspace;

/// Any program can find the skills at this path, which `RINGWALL_SKILLS` names.
pub const MOUNT: &str = "/skills";

/// Claude Code and Codex look for an administrator's skills at these two paths. Neither is in a
/// folder that an agent can write.
const CLAUDE_MOUNT: &str = "/etc/claude-code/.claude/skills";
const CODEX_MOUNT: &str = "/etc/codex/skills";

/// Gemini CLI and OpenCode look for skills only at this path in the home. Codex looks here too, so
/// the link leads to [`CODEX_MOUNT`], and Codex finds each skill only once.
const HOME_LINK: &str = ".agents/skills";

const FOLDER: &str = "skills";

/// This is a copy of one set of skills, which is not changed or deleted while this value lives.
#[derive(Debug)]
pub struct SandboxSkills {
    folder: PathBuf,
    _in_use: File,
}

impl SandboxSkills {
    /// Makes the copy, or returns `None` if there are no skills. Copies of other sets are deleted
    /// if nobody uses them.
    pub fn of(project: &Project, skills: &[Skill]) -> Result<Option<SandboxSkills>> {
        if skills.is_empty() && !project.state().path().join(FOLDER).exists() {
            return Ok(None);
        }
        let _alone = project.state().lock(FOLDER)?;
        let all = project.state().folder(FOLDER)?;
        let digests: String = skills.iter().map(Skill::digest).collect();
        let folder = all.join(sha256::short(digests, 32));
        for other in fs::read_dir(&all)?.flatten().map(|entry| entry.path()) {
            if other != folder && File::open(&other)?.try_lock().is_ok() {
                workspace::discard_folder(project, &other)?;
            }
        }
        if skills.is_empty() {
            return Ok(None);
        }
        if !folder.exists() {
            let new = tempfile::tempdir_in(&all)?;
            write(skills, new.path())?;
            fs::set_permissions(&new, Permissions::from_mode(0o755))?;
            fs::rename(new.keep(), &folder)?;
        }
        let in_use = File::open(&folder)?;
        in_use.lock_shared()?;
        Ok(Some(SandboxSkills { folder, _in_use: in_use }))
    }

    pub fn add_to(&self, plan: &mut Plan) {
        mount(&self.folder, plan);
    }
}

/// Gives `plan` a copy in `folder`, for a sandbox that starts when no runner is there to hold one. The
/// folder itself stays, since that sandbox may be running.
pub fn supply_for_later(skills: &[Skill], folder: &Path, plan: &mut Plan) -> Result<()> {
    for old in fs::read_dir(folder).into_iter().flatten() {
        fs::remove_dir_all(old?.path())?;
    }
    if !skills.is_empty() {
        write(skills, folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        mount(folder, plan);
    }
    Ok(())
}

fn write(skills: &[Skill], folder: &Path) -> Result<()> {
    for skill in skills {
        let own = folder.join(&skill.manifest.name);
        skill.write(&own)?;
        fs::write(own.join(MANIFEST), &skill.manifest.text)?;
    }
    Ok(())
}

fn mount(folder: &Path, plan: &mut Plan) {
    let share = |target| Share::new(folder, target, Access::Read);
    plan.shares.extend([MOUNT, CLAUDE_MOUNT, CODEX_MOUNT].map(share));
    plan.env.insert("RINGWALL_SKILLS".to_owned(), MOUNT.to_owned());
    plan.home_links.push((HOME_LINK, CODEX_MOUNT));
}
