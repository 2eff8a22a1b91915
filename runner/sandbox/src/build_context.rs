//! This module holds the files from which an image is built, and computes their digest.

use std::collections::BTreeMap;

use ring::digest::{Context, SHA256};

/// These are the files of a build context. Only their paths, contents and executable bits count.
#[derive(Default)]
pub struct BuildContext(BTreeMap<String, (u32, Vec<u8>)>);

impl BuildContext {
    pub fn add(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), (0o644, content.into()));
    }

    pub fn add_program(&mut self, path: &str, content: Vec<u8>) {
        self.0.insert(path.into(), (0o755, content));
    }

    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.0.get(path).map(|(_, content)| content.as_slice())
    }

    pub fn digest(&self) -> String {
        digest(
            self.0.iter().map(|(path, (mode, content))| {
                digest([path.as_bytes(), &mode.to_be_bytes(), content])
            }),
        )
    }

    pub fn to_tar(&self) -> std::io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, (mode, content)) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(*mode);
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(&mut header, path, content.as_slice())?;
        }
        archive.into_inner()
    }
}

/// Returns a SHA-256 digest in hexadecimal. Each part's length is hashed too, so no two lists share
/// a digest.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_be_bytes());
        context.update(part.as_ref());
    }
    hex::encode(context.finish())
}
