//! This module notes which images each project uses, and removes those that newer ones have replaced.
//!
//! An engine may serve other users too, so an image that this user has no note of is never removed.
//!
//! ```text
//! used-images/PROJECT/NAME   an empty file, whose time says when the project last used the image
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::{make_private_folder, state_home};
use ringwall_sandbox::compose_files;

use super::recipe::is_own_name;
use crate::client::Client;

/// A replaced image stays for this long after its last use, since a long batch, or another branch of
/// the project, may still want it.
const GRACE: Duration = Duration::from_secs(3 * 24 * 60 * 60);

/// This stands in for a project in the notes of the appliance, which all projects share.
pub(super) const EVERY_PROJECT: &str = "all";

/// This stands in for a project in the notes of images that `--refresh` has taken the name from.
const REFRESHED: &str = "refreshed";

struct Note {
    path: PathBuf,
    user: String,
    image: String,
    used: SystemTime,
}

/// Notes that the project with the key `user` uses these images now.
pub(super) fn note_use(user: &str, images: &[String]) -> Result<()> {
    let folder = folder()?.join(user);
    make_private_folder(&folder)?;
    let now = SystemTime::now();
    let mut own = images.iter().filter(|name| is_own_name(name));
    Ok(own.try_for_each(|name| File::create(folder.join(name))?.set_modified(now))?)
}

/// Notes that the image with this id has lost its name to a newer one.
pub(super) fn note_refreshed(id: &str) -> Result<()> {
    let folder = folder()?.join(REFRESHED);
    make_private_folder(&folder)?;
    Ok(File::create(folder.join(id)).map(drop)?)
}

/// Removes the superseded images, and names them. One that a container or another image needs stays
/// until the next time.
pub(crate) async fn prune(client: &Client) -> Result<Vec<String>> {
    let notes = notes();
    let projects = Project::known()?;
    let keys: Vec<_> = projects.iter().map(Project::key).collect();
    let mut removed = Vec::new();
    for image in superseded(&notes, &keys, SystemTime::now()) {
        // Compose starts its image with no runner there to note that.
        if projects.iter().any(|project| compose_files::mention(project.root(), image)) {
            continue;
        }
        if let Some(found) = client.image(image).await? {
            let is_renamed = *image == found.id && !found.names.is_empty();
            if !is_renamed {
                if !client.remove_image(image).await? {
                    continue;
                }
                removed.push(image.to_owned());
                let _ = fs::remove_dir_all(ringwall_sandbox::facts_folder(&found.id)?);
            }
        }
        // Another sweeper may be deleting these too.
        notes
            .iter()
            .filter(|note| note.image == image)
            .for_each(|note| _ = fs::remove_file(&note.path));
    }
    Ok(removed)
}

/// Lists the images that each of their users has done with. `projects` are those that still exist.
fn superseded<'a>(notes: &'a [Note], projects: &[&str], now: SystemTime) -> Vec<&'a str> {
    let kind = |note: &'a Note| (note.user.as_str(), note.image.split(':').next());
    let mut latest = BTreeMap::new();
    for note in notes {
        let time = latest.entry(kind(note)).or_insert(note.used);
        *time = note.used.max(*time);
    }
    let mut is_wanted = BTreeMap::<&str, bool>::new();
    for note in notes {
        let has_user = note.user == EVERY_PROJECT || projects.contains(&note.user.as_str());
        let is_current = has_user && note.used == latest[&kind(note)];
        let is_recent =
            now.duration_since(note.used).is_ok_and(|idle| idle < GRACE) || note.used > now;
        *is_wanted.entry(&note.image).or_default() |=
            note.user != REFRESHED && (is_current || is_recent);
    }
    is_wanted.into_iter().filter(|(_, is_wanted)| !is_wanted).map(|(image, _)| image).collect()
}

fn notes() -> Vec<Note> {
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let users = folder().into_iter().flat_map(|folder| list(&folder));
    let notes = users.flat_map(|user| {
        list(&user.path()).filter_map(move |note| {
            Some(Note {
                path: note.path(),
                user: user.file_name().into_string().ok()?,
                image: note.file_name().into_string().ok()?,
                used: note.metadata().and_then(|note| note.modified()).ok()?,
            })
        })
    });
    notes.collect()
}

fn folder() -> Result<PathBuf> {
    Ok(state_home()?.join("used-images"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_goes_once_each_of_its_users_has_moved_on_for_a_while() {
        let now = SystemTime::now();
        let notes = [
            ("a", "agent:current", 0),
            ("a", "agent:recent", 2),
            ("a", "agent:replaced", 4),
            ("a", "agent:shared", 4),
            ("a", "tools:only", 90),
            ("idle", "agent:shared", 90),
            ("idle", "agent:below-shared", 90),
            ("gone", "agent:orphan", 4),
            ("gone", "project:recent", 2),
            (EVERY_PROJECT, "appliance:current", 30),
            (EVERY_PROJECT, "appliance:replaced", 31),
            (REFRESHED, "sha256:old", 0),
        ];
        let notes = notes.map(|(user, image, days)| Note {
            path: PathBuf::new(),
            user: user.to_owned(),
            image: image.to_owned(),
            used: now - Duration::from_secs(days * 24 * 60 * 60),
        });
        assert_eq!(
            superseded(&notes, &["a", "idle"], now),
            ["agent:orphan", "agent:replaced", "appliance:replaced", "sha256:old"]
        );
    }
}
