use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringwall_protocol::audit;
use tempfile::TempDir;

use crate::frame::{Tag, Wire};
use crate::send::{CLOCK_STEP, MAX_SINGLE_BYTES};
use crate::{Ferry, LeftBehind, NearFolder, serve};

const ALL: &str = "";

struct Sides {
    scratch: TempDir,
    near: NearFolder,
    far: PathBuf,
}

impl Sides {
    fn new() -> Sides {
        let scratch = tempfile::tempdir().unwrap();
        let [path, volume] = ["near", "volume"].map(|name| scratch.path().join(name));
        [&path, &volume].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let ledger = scratch.path().join("ledger");
        let near = NearFolder { path, name: "far".into(), ledger, owner: None };
        Sides { scratch, near, far: volume.join("far") }
    }

    fn ferry(&self) -> Ferry {
        let ((far_input, output), (input, far_output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let volume = self.far.parent().unwrap().to_owned();
        thread::spawn(move || serve(&volume, far_input, far_output));
        Ferry::new(input, output)
    }

    fn send(&self, only: &str) {
        self.ferry().send(&self.near, only.as_ref()).unwrap();
    }

    fn fetch(&self, only: &str) -> LeftBehind {
        self.ferry().fetch(&self.near, only.as_ref()).unwrap()
    }

    /// Fetches from a far side that answers with these frames, and with a right hash.
    fn fetch_frames(&self, frames: &[(Tag, Vec<u8>)]) -> io::Result<LeftBehind> {
        let answer = self.scratch.path().join("answer");
        let mut wire = Wire::new(io::empty(), File::create(&answer).unwrap());
        frames.iter().for_each(|(tag, bytes)| wire.send(*tag, &[bytes]).unwrap());
        wire.end().and(wire.end()).unwrap();
        Ferry::new(File::open(answer).unwrap(), io::sink()).fetch(&self.near, ALL.as_ref())
    }
}

fn write(path: impl AsRef<Path>, text: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Describes each path below `top` by its mode and its contents.
fn contents(top: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, found) = (entry.path(), entry.metadata().unwrap());
            let text = match found.is_file() {
                true => format!("{:?} {:?}", fs::read(&path).unwrap(), found.modified().unwrap()),
                false => format!("{:?}", fs::read_link(&path).ok()),
            };
            all.insert(
                path.strip_prefix(top).unwrap().to_owned(),
                format!("{:o} {text}", found.mode()),
            );
            folders.extend(found.is_dir().then_some(path));
        }
    }
    all
}

/// Makes one change to one of a few paths. A change that is not possible there does nothing.
fn change(top: &Path, (kind, first, second): (u8, usize, usize)) {
    const PATHS: [&str; 7] = ["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a-"];
    let [path, other] = [first, second].map(|index| top.join(PATHS[index]));
    let is_plain = |path: &Path| !path.ancestors().skip(1).any(Path::is_symlink);
    if is_plain(&path) && is_plain(&other) {
        let _ = match kind {
            0 if !path.is_symlink() => fs::write(path, second.to_string()),
            1 => fs::create_dir_all(path),
            2 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(path)),
            3 => fs::rename(path, other),
            4 => symlink(PATHS[second], path),
            _ if !path.is_symlink() => fs::set_permissions(path, PermissionsExt::from_mode(0o750)),
            _ => Ok(()),
        };
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn after_any_changes_on_one_side_a_crossing_makes_both_sides_equal(
        rounds in prop::collection::vec((any::<bool>(), prop::collection::vec((0..6u8, 0..7usize, 0..7usize), 1..12)), 1..5)
    ) {
        let sides = Sides::new();
        sides.send(ALL);
        for (is_far, changes) in rounds {
            // No sandbox starts within one step of the file system's clock.
            thread::sleep(std::time::Duration::from_millis(12));
            let top = if is_far { &sides.far } else { &sides.near.path };
            changes.into_iter().for_each(|one| change(top, one));
            let wanted = contents(top);
            if is_far { assert_eq!(sides.fetch(ALL), LeftBehind::default()) } else { sides.send(ALL) }
            prop_assert_eq!(&contents(&sides.far), &wanted);
            prop_assert_eq!(&contents(&sides.near.path), &wanted);
        }
    }
}

#[test]
fn only_what_changed_comes_back_even_if_it_kept_its_size_and_time() {
    let sides = Sides::new();
    ["same", "forged", "deep/login"]
        .iter()
        .for_each(|name| write(sides.near.path.join(name), "old"));
    sides.send(ALL);
    thread::sleep(std::time::Duration::from_millis(12));
    let time = fs::metadata(sides.far.join("forged")).unwrap().modified().unwrap();
    ["forged", "deep/login"].iter().for_each(|name| write(sides.far.join(name), "new"));
    File::open(sides.far.join("forged")).unwrap().set_modified(time).unwrap();
    write(sides.near.path.join("same"), "another sandbox's");

    let read = || {
        ["same", "forged", "deep/login"]
            .map(|name| fs::read_to_string(sides.near.path.join(name)).unwrap())
    };
    sides.fetch("deep/login");
    assert_eq!(read(), ["another sandbox's", "old", "new"]);
    sides.fetch(ALL);
    assert_eq!(read(), ["another sandbox's", "new", "new"]);
}

#[test]
fn a_crossing_that_finds_no_change_writes_neither_ledger() {
    let sides = Sides::new();
    write(sides.near.path.join("login"), "old");
    // A file that is newer than a step of the clock would cross twice.
    thread::sleep(2 * CLOCK_STEP);
    sides.send(ALL);
    let ledgers = [sides.near.ledger.clone(), sides.far.with_extension("ledger")];
    let held = ledgers.each_ref().map(|path| File::open(path).unwrap());
    let are_replaced = || held.each_ref().map(|file| file.metadata().unwrap().nlink() == 0);
    for only in ["login", ALL] {
        sides.fetch(only);
        sides.send(only);
    }
    assert_eq!(are_replaced(), [false, false]);
    write(sides.far.join("login"), "newer");
    sides.fetch("login");
    assert_eq!(are_replaced(), [true, true]);
}

#[test]
fn a_withdrawn_file_stays_on_this_side_and_crosses_again() {
    let sides = Sides::new();
    write(sides.near.path.join("deep/login"), "mine");
    thread::sleep(2 * CLOCK_STEP);
    sides.send(ALL);
    sides.ferry().withdraw(&sides.near, "deep/login".as_ref()).unwrap();
    sides.fetch(ALL);
    assert!(!sides.far.join("deep/login").exists());
    sides.send(ALL);
    assert_eq!(fs::read(sides.far.join("deep/login")).unwrap(), b"mine");
}

#[test]
fn a_login_that_has_grown_too_large_waits_for_the_whole_folder() {
    let sides = Sides::new();
    sides.send(ALL);
    let size = || fs::metadata(sides.near.path.join("login")).unwrap().len();
    for bytes in [MAX_SINGLE_BYTES, MAX_SINGLE_BYTES + 1] {
        write(sides.far.join("login"), &"x".repeat(bytes as usize));
        sides.fetch("login");
        assert_eq!(size(), MAX_SINGLE_BYTES);
    }
    sides.fetch(ALL);
    assert_eq!(size(), MAX_SINGLE_BYTES + 1);
}

#[test]
fn a_hostile_far_side_writes_nothing_outside_the_folder() {
    let sides = Sides::new();
    let outside = sides.scratch.path().join("outside");
    write(outside.join("mine"), "mine");
    let before = contents(&outside);
    let named =
        |path: &str| [&[0o6777i64, 0, 0].map(i64::to_be_bytes).concat(), path.as_bytes()].concat();
    let file = |path: &str| {
        [(Tag::File, named(path)), (Tag::Data, b"theirs".into()), (Tag::Close, vec![])]
    };
    let link =
        |path: &str, target: &Path| (Tag::Link, format!("{path}\0{}", target.display()).into());

    let mut frames =
        vec![link("way", &outside), link("last", &outside.join("mine")), link("", &outside)];
    let absolute = outside.join("mine");
    for path in
        ["way/mine", "../outside/mine", "way/../outside/mine", absolute.to_str().unwrap(), ""]
    {
        frames.extend(file(path));
        frames.extend([(Tag::Gone, path.into()), (Tag::Folder, named(&format!("{path}/new")))]);
    }
    frames.extend(file("last"));
    frames.push((Tag::Folder, named("way")));
    let left = sides.fetch_frames(&frames).unwrap();

    assert_eq!(contents(&outside), before);
    assert!(left.count > 10 && left.first.len() == 10, "{left:?}");
    let last = sides.near.path.join("last");
    assert_eq!(fs::read(&last).unwrap(), b"theirs");
    assert_eq!(last.symlink_metadata().unwrap().mode(), 0o100_777);
}

#[test]
fn an_answer_that_is_cut_or_altered_is_an_error_and_leaves_no_half_file() {
    let sides = Sides::new();
    write(sides.near.path.join("file"), "old");
    let head = [&[0o644i64, 0, 0].map(i64::to_be_bytes).concat(), &b"file"[..]].concat();
    sides
        .fetch_frames(&[(Tag::File, head), (Tag::Data, b"new".into()), (Tag::Close, vec![])])
        .unwrap();
    let whole = fs::read(sides.scratch.path().join("answer")).unwrap();
    let fetch = |answer: Vec<u8>| {
        write(sides.near.path.join("file"), "old");
        let error =
            Ferry::new(io::Cursor::new(answer), io::sink()).fetch(&sides.near, ALL.as_ref());
        (error.unwrap_err().kind(), fs::read_to_string(sides.near.path.join("file")).unwrap())
    };
    let data = whole.windows(3).position(|bytes| bytes == b"new").unwrap();
    assert_eq!(fetch(whole[..data + 2].to_vec()), (ErrorKind::ConnectionAborted, "old".into()));
    let mut altered = whole;
    altered[data] = b'N';
    assert_eq!(fetch(altered).0, ErrorKind::InvalidData);
}

#[test]
fn a_file_that_arrived_in_a_cut_crossing_goes_again_when_it_is_deleted() {
    let sides = Sides::new();
    sides.send(ALL);
    write(sides.far.join("index.lock"), "");
    let ((far_input, output), (input, far_output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    // The far side hears the request, which is two frames, and never the confirmation.
    let request = far_input.take((5 + "far\0".len() + 5 + 32) as u64);
    let volume = sides.far.parent().unwrap().to_owned();
    thread::spawn(move || serve(&volume, request, far_output));
    Ferry::new(input, output).fetch(&sides.near, ALL.as_ref()).unwrap_err();
    assert!(sides.near.path.join("index.lock").exists());

    fs::remove_file(sides.far.join("index.lock")).unwrap();
    sides.fetch(ALL);
    assert!(contents(&sides.near.path).is_empty());
}

#[test]
fn gits_loose_objects_go_only_after_their_pack_has_arrived() {
    let sides = Sides::new();
    write(sides.near.path.join(".git/objects/ab/loose"), "commit");
    sides.send(ALL);
    fs::remove_dir_all(sides.far.join(".git/objects/ab")).unwrap();
    write(sides.far.join(".git/objects/pack/new"), "commit");

    let message = sides.scratch.path().join("message");
    let mut wire = Wire::new(io::empty(), File::create(&message).unwrap());
    let mut ledger = crate::ledger::read(&sides.far.with_extension("ledger")).unwrap();
    let mut tree = crate::tree::Tree::at(&sides.far).unwrap();
    crate::send::changes(&mut tree, b"", &mut ledger, |_| Ok(()), &mut wire).unwrap();
    wire.end().unwrap();
    let message = String::from_utf8_lossy(&fs::read(message).unwrap()).into_owned();
    assert!(message.find("pack/new").unwrap() < message.find("ab/loose").unwrap());

    sides.fetch(ALL);
    assert_eq!(contents(&sides.near.path), contents(&sides.far));
}

#[test]
fn a_change_arrives_whatever_the_other_side_has_made_of_its_folder() {
    let sides = Sides::new();
    write(sides.near.path.join("settings/login"), "old");
    sides.send(ALL);
    fs::remove_dir_all(sides.far.join("settings")).unwrap();
    symlink("elsewhere", sides.far.join("settings")).unwrap();
    write(sides.near.path.join("settings/login"), "newer");
    sides.send(ALL);
    assert_eq!(fs::read(sides.far.join("settings/login")).unwrap(), b"newer");

    fs::set_permissions(sides.far.join("settings"), PermissionsExt::from_mode(0o500)).unwrap();
    fs::remove_file(sides.near.path.join("settings/login")).unwrap();
    sides.send("settings/login");
    assert_eq!(contents(&sides.far).into_values().collect::<Vec<_>>(), ["40700 None"]);
}

#[test]
fn what_cannot_cross_is_named_and_the_rest_still_crosses() {
    let sides = Sides::new();
    sides.send(ALL);
    File::create(sides.far.join("holes")).unwrap().set_len(1 << 40).unwrap();
    let deep = format!("for _ in $(seq 20); do mkdir {0} && cd -P {0}; done", "d".repeat(250));
    let script = format!("mkfifo pipe; echo text > plain; {deep}");
    std::process::Command::new("bash")
        .args(["-c", &script])
        .current_dir(&sides.far)
        .output()
        .unwrap();

    let reasons: Vec<_> = sides.fetch(ALL).first.into_iter().map(|(_, reason)| reason).collect();
    assert_eq!(
        reasons,
        ["its path is too long", "it is mostly holes, or one of too many hard links"]
    );
    assert_eq!(fs::read(sides.near.path.join("plain")).unwrap(), b"text\n");
}

#[test]
fn the_log_arrives_in_whole_lines_and_is_rotated_where_the_proxys_was() {
    let sides = Sides::new();
    sides.send(ALL);
    let live = sides.far.join(audit::FILE);
    let append = |text: &str| {
        File::options()
            .append(true)
            .create(true)
            .open(&live)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    };
    let mut ferry = sides.ferry();
    let read = |name: &str| fs::read_to_string(sides.near.path.join(name)).ok();
    ferry.fetch_log(&sides.near).unwrap();
    assert_eq!(read(audit::FILE), None);

    append("one\ntw");
    ferry.fetch_log(&sides.near).unwrap();
    assert_eq!(read(audit::FILE).unwrap(), "one\n");
    for (number, text) in [(1, "o\n"), (2, "three\n")] {
        append(text);
        fs::rename(&live, sides.far.join(audit::rotated_file(number))).unwrap();
    }
    append("four\n");
    ferry.fetch_log(&sides.near).unwrap();
    let names = [&audit::rotated_file(1), &audit::rotated_file(2), audit::FILE];
    assert_eq!(names.map(|name| read(name).unwrap()), ["one\ntwo\n", "three\n", "four\n"]);
}
