//! Finds a mounted token of a Kubernetes service account.
//!
//! Clouds mount such tokens at paths of their own, so one is known by what it holds. The kubelet keeps
//! each in memory, and mounts either the file or a folder that has the link `..data`.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustix::fs::statfs;

/// A token has a few thousand bytes.
const MAX_TOKEN_BYTES: u64 = 64 << 10;

/// The kubelet's folders hold a few files, and seldom a further folder.
const MAX_DEPTH: u32 = 4;

pub(super) fn mounted_at(mount: &Path) -> Option<PathBuf> {
    statfs(mount).ok().filter(|found| found.f_type == libc::TMPFS_MAGIC)?;
    search(&if mount.is_dir() { mount.join("..data") } else { mount.to_owned() }, MAX_DEPTH)
}

fn search(path: &Path, depth: u32) -> Option<PathBuf> {
    let found = fs::metadata(path).ok()?;
    if found.is_dir() {
        let (entries, depth) = (fs::read_dir(path).ok()?, depth.checked_sub(1)?);
        return entries.flatten().find_map(|entry| search(&entry.path(), depth));
    }
    let text = (found.is_file() && found.len() < MAX_TOKEN_BYTES).then(|| fs::read_to_string(path));
    is_token(&text?.ok()?).then(|| path.to_owned())
}

/// A JWT's second part has its claims. Both generations of tokens have one whose name starts alike.
fn is_token(text: &str) -> bool {
    let claims = text.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    claims.is_some_and(|claims| String::from_utf8_lossy(&claims).contains("\"kubernetes.io"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_jwt_with_a_claim_of_kubernetes_is_a_token() {
        let jwt = |claims| format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims));
        assert!(is_token(&jwt(r#"{"kubernetes.io":{"namespace":"a"}}"#)));
        assert!(is_token(&jwt(r#"{"kubernetes.io/serviceaccount/namespace":"a"}"#)));
        assert!(!is_token(&jwt(r#"{"iss":"https://login.test"}"#)) && !is_token("\"kubernetes.io"));
    }
}
