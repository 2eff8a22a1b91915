//! Limits what one sandbox may use: things at once, events in a second, bytes sent, and money.

mod rate;
mod slots;
mod spending;
mod uploads;

pub(crate) use self::rate::Rate;
pub(crate) use self::slots::{NoSlot, Slot, SlotPool, Slots};
pub(crate) use self::spending::{Amount, Reservation, Spending, SpendingError};
pub(crate) use self::uploads::{UploadError, UploadLimits, Uploads};
