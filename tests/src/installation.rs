//! An [`Installation`] holds the programs that projects run, and the caches that they start with.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, Weak};

use tempfile::TempDir;

use crate::binary::stand_in_runner;
use crate::{Program, Project, binary, image};

/// The runner keeps the digests of its programs, and the files that it has read out of images, in
/// these folders of a home. Filling them takes three containers.
const CACHES: [&str; 2] = [".cache/ringwall/images", ".local/state/ringwall/images"];

/// All projects that exist at one time share one installation, so that the programs are copied and
/// hashed only once.
pub(crate) struct Installation {
    folder: TempDir,
    programs_copied: Once,
    stand_in_copied: Once,
    caches_filled: Once,
}

impl Installation {
    pub(crate) fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Installation>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        let installation = shared.upgrade().unwrap_or_else(|| Arc::new(Self::new()));
        *shared = Arc::downgrade(&installation);
        installation
    }

    fn new() -> Self {
        let folder = TempDir::with_prefix("ringwall-programs-").unwrap();
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        Self {
            folder,
            programs_copied: Once::new(),
            stand_in_copied: Once::new(),
            caches_filled: Once::new(),
        }
    }

    /// Gives the path of `ringwall`, which has the proxy and init beside it.
    pub(crate) fn runner(&self) -> PathBuf {
        self.programs_copied.call_once(|| {
            image::appliance();
            for name in ["ringwall-proxy", "ringwall-init", "ringwall"] {
                install(&binary(name), &self.folder.path().join(name));
            }
        });
        self.folder.path().join("ringwall")
    }

    /// Gives the path of the `ringwall` that has the stand-in engine.
    pub(crate) fn stand_in_runner(&self) -> PathBuf {
        let runner = self.folder.path().join("stand-in/ringwall");
        self.stand_in_copied.call_once(|| install(&stand_in_runner(), &runner));
        runner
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
///
/// Another process writes the copy. If this one did, a child that it started meanwhile could hold
/// the file open for writing, and the kernel would refuse to run it.
fn install(program: &Path, to: &Path) {
    Program::new("install").arg("-D").args([program, to]).ok();
}

/// Prepares a copy of the caches from the working folder to the folder that is named next.
fn copy_caches() -> Program {
    Program::new("cp").args(["--archive", "--parents", "--no-clobber"]).args(CACHES)
}
