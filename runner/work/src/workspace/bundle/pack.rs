//! This module reads the sizes that a pack declares for its objects, in the format of
//! `gitformat-pack(5)`.
//!
//! Git unpacks a whole pack before it can be asked for a size, and a small pack can unpack for
//! hours. So the sizes are read here first, and each is judged before its object is unpacked.

use std::io::{self, BufRead, Read};

use anyhow::{Result, ensure};
use flate2::bufread::ZlibDecoder;

/// These two types of entry hold changes to another object, which they name by its offset or its
/// id.
const OFFSET_DELTA: u8 = 6;
const REFERENCE_DELTA: u8 = 7;

/// Calls `judge` with the size of each object of `pack`, and stops at the first error. An object's
/// id is `id_bytes` long.
pub(super) fn judge_sizes(
    mut pack: impl BufRead,
    id_bytes: usize,
    mut judge: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    ensure!(matches!(&array(&mut pack)?, b"PACK\0\0\0\x02"), "it holds no pack");
    for _ in 0..u32::from_be_bytes(array(&mut pack)?) {
        let [first] = array(&mut pack)?;
        let high_bits = if first & 0x80 == 0 { 0 } else { number(&mut pack)? };
        let declared = high_bits.saturating_mul(16) | u64::from(first & 0xf);
        let kind = first >> 4 & 7;
        match kind {
            OFFSET_DELTA => drop(number(&mut pack)?),
            REFERENCE_DELTA => pack.read_exact(&mut vec![0; id_bytes])?,
            _ => {}
        }
        let mut content = ZlibDecoder::new(&mut pack).take(declared.saturating_add(1));
        let mut size = declared;
        if matches!(kind, OFFSET_DELTA | REFERENCE_DELTA) {
            let _size_of_base = number(&mut content)?;
            size = size.max(number(&mut content)?);
        }
        judge(size)?;
        // Only the end of an entry's content tells where the next entry starts.
        io::copy(&mut content, &mut io::sink())?;
        ensure!(content.limit() == 1, "an object is not of the size that it declares");
    }
    Ok(())
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Reads a number that has seven bits in each byte, the lowest first. Its last byte is the one
/// whose eighth bit is clear.
fn number(input: &mut impl Read) -> Result<u64> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let [byte] = array(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    anyhow::bail!("a size in it has no end")
}
