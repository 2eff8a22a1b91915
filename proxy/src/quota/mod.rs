//! Limits what one sandbox may use: things at once, events in a second, and bytes sent.

mod rate;
mod slots;
mod uploads;

pub(crate) use self::rate::Rate;
pub(crate) use self::slots::{NoSlot, Slot, SlotPool, Slots};
pub(crate) use self::uploads::{UploadError, UploadLimits, Uploads};
