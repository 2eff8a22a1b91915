//! An [`Installation`] holds the programs that projects run, and the caches that they start with.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, Weak};

use tempfile::TempDir;

use crate::{Program, Project, binary, image};

/// The runner keeps the digests of its programs, and the files that it has read out of images, in
/// these folders of a home. Filling them takes three containers.
const CACHES: [&str; 2] = [".cache/ringwall/images", ".local/state/ringwall/images"];

/// All projects that exist at one time share one installation. If each made links of its own, each
/// link would alter the programs' change times, and every runner would hash the programs again.
pub(crate) struct Installation {
    folder: TempDir,
    caches_filled: Once,
}

impl Installation {
    pub(crate) fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Installation>> = Mutex::new(Weak::new());
        image::appliance();
        let mut shared = SHARED.lock().unwrap();
        let installation = shared.upgrade().unwrap_or_else(|| Arc::new(Self::new()));
        *shared = Arc::downgrade(&installation);
        installation
    }

    fn new() -> Self {
        let folder = TempDir::with_prefix("ringwall-programs-").unwrap();
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        for program in ["ringwall-proxy", "ringwall-init", "ringwall"].map(binary) {
            link_or_copy(&program, &folder.path().join(program.file_name().unwrap()));
        }
        Self { folder, caches_filled: Once::new() }
    }

    pub(crate) fn runner(&self) -> PathBuf {
        self.folder.path().join("ringwall")
    }

    /// Gives the project's user the caches of someone who has used [`image::tools`] before.
    ///
    /// A failure here is not reported, because a test that a broken runner fails should fail at its
    /// own assertion. One of the lab's own tests checks that the caches arrive.
    pub(crate) fn lend_caches(&self, project: &Project) {
        let kept = self.folder.path().join("caches");
        self.caches_filled.call_once(|| {
            let first = Project::new();
            first.write_policy("");
            // This command reads all that a sandbox needs from the images, but starts none.
            first.ringwall(["init", "--yes"]).run();
            fs::create_dir(&kept).unwrap();
            copy_caches().dir(&first.home).arg(&kept).run();
        });
        copy_caches().dir(&kept).arg(&project.home).run();
    }
}

/// Puts a program where the lab's user can reach it, which the build folder may not be.
pub(crate) fn link_or_copy(program: &Path, to: &Path) {
    fs::hard_link(program, to).or_else(|_| fs::copy(program, to).map(drop)).unwrap();
}

/// Prepares a copy of the caches from the working folder to the folder that is named next.
fn copy_caches() -> Program {
    Program::new("cp").args(["--archive", "--parents", "--no-clobber"]).args(CACHES)
}
