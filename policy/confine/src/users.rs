//! Lets root of a rootless engine's container become an ordinary user.
//!
//! Such an engine maps the container's root to the person who runs it, and every other id to one that
//! nobody has. So only root's files belong to that person. A further user namespace gives root another
//! number, and has no root at all.

use std::{fs, io};

use crate::error::Error;

/// Tells whether uid 0 and gid 0 stand for an ordinary user and group outside this user namespace.
pub fn root_is_mapped() -> Result<bool, Error> {
    let read = |map| fs::read_to_string(format!("/proc/self/{map}")).map_err(Error::User);
    Ok(maps_root_away(&read("uid_map")?) && maps_root_away(&read("gid_map")?))
}

/// Gives these numbers to the user and the group that made this process's new user namespace.
pub fn number_own_user(uid: u32, gid: u32) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        fs::write("/proc/self/uid_map", format!("{uid} 0 1"))?;
        // The kernel takes a map of groups only from a process that can never leave a group.
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{gid} 0 1"))
    };
    write().map_err(Error::User)
}

/// Each line of a map has a range's first id inside, its first id outside, and its length.
fn maps_root_away(map: &str) -> bool {
    map.lines().any(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["0", outside, _] => outside != "0",
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_root_that_is_someone_else_outside_counts_as_mapped() {
        assert!(maps_root_away(
            "         0       1234          1\n         1     100000      65536\n"
        ));
        for map in
            ["         0          0 4294967295\n", "0 0 1\n1 100000 65536\n", "1000 1000 1\n", ""]
        {
            assert!(!maps_root_away(map), "{map}");
        }
    }
}
