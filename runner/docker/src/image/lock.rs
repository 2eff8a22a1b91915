//! This lock allows one build of an image at a time on this machine, whoever starts it.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use ringwall_base::ui;
use rustix::fs::{Mode, OFlags};

/// This wait is longer than any build. The lock only saves work, and any local user can hold it, so
/// a build goes ahead without it after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

const POLL: Duration = Duration::from_millis(100);

/// Waits until no one else builds `image`. The lock lasts as long as the file that is returned.
pub(super) async fn hold(image: &str) -> Option<File> {
    let file = open(image).ok()?;
    let start = Instant::now();
    let mut told = false;
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LONGEST_WAIT
    {
        if !std::mem::replace(&mut told, true) {
            ui::note(format_args!("Waiting for another Ringwall that is building {image}"));
        }
        tokio::time::sleep(POLL).await;
    }
    Some(file)
}

/// Opens the lock file. It is in `/tmp` whatever `TMPDIR` says, since all users share the engine.
/// The file is never written, and no link is followed.
fn open(image: &str) -> io::Result<File> {
    let path = format!("/tmp/{}.lock", image.replace(':', "-"));
    match File::create_new(&path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o444)).map(|()| file),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            Ok(rustix::fs::open(&path, flags, Mode::empty())?.into())
        }
        Err(error) => Err(error),
    }
}
