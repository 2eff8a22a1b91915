//! Keeps the account of what a sandbox has spent on models, for `budget` and `tokens`.
//!
//! A call first reserves the most that it can cost. It may start only while what is spent and
//! reserved is below each limit, so only the last call to start can pass one. The account is a file
//! that is written before each call goes, so not even a killed proxy forgets any of it.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::lock::lock;
use crate::state::StateFolder;

const FILE: &str = "spending";

/// No call reserves or is charged more than this, so that no sum can overflow.
const MAX_OF_ONE_CALL: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amount {
    pub(crate) tokens: u64,
    pub(crate) microdollars: u64,
}

#[derive(Debug)]
pub(crate) enum SpendingError {
    /// This much is spent, which is all of a limit.
    UsedUp(Amount),
    Unwritable,
}

pub(crate) struct Spending {
    file: File,
    account: Mutex<Account>,
    settled: Notify,
}

#[derive(Clone, Copy, Default)]
struct Account {
    spent: Amount,
    reserved: Amount,
    /// No call has had more tokens than this, so no call can continue from more.
    largest_context: u64,
}

/// Dropping a reservation frees it, and charges what [`Reservation::charge`] was given.
pub(crate) struct Reservation {
    spending: &'static Spending,
    reserved: Amount,
    charged: Amount,
    context: u64,
}

impl Spending {
    /// Opens the account. What a killed proxy had reserved is now spent, and is returned too.
    pub(crate) fn open(state: &StateFolder) -> io::Result<(Self, Amount)> {
        let mut options = OpenOptions::new();
        let mut file = options.read(true).write(true).create(true).open(state.path().join(FILE))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut account = Account::read(&bytes);
        let unsettled = std::mem::take(&mut account.reserved);
        account.spent = account.spent.zip(unsettled, u64::saturating_add);
        let spending = Self { file, account: Mutex::new(account), settled: Notify::new() };
        spending.write(&account).map(|()| (spending, unsettled))
    }

    pub(crate) fn largest_context(&self) -> u64 {
        lock(&self.account).largest_context
    }

    /// Reserves `most`. If the calls that are under way may use up one of the `limits`, this waits
    /// for them.
    pub(crate) async fn reserve(
        &'static self,
        most: Amount,
        limits: impl Fn() -> Amount,
    ) -> Result<Reservation, SpendingError> {
        loop {
            let settled = self.settled.notified();
            if let Some(reservation) = self.try_reserve(most.bounded(), limits())? {
                return Ok(reservation);
            }
            settled.await;
        }
    }

    /// Starts the account of a new sandbox.
    pub(crate) fn clear(&self) -> io::Result<()> {
        let mut account = lock(&self.account);
        *account = Account { reserved: account.reserved, ..Account::default() };
        self.write(&account)
    }

    fn try_reserve(
        &'static self,
        most: Amount,
        limits: Amount,
    ) -> Result<Option<Reservation>, SpendingError> {
        let mut account = lock(&self.account);
        if account.spent.reaches(limits) {
            return Err(SpendingError::UsedUp(account.spent));
        } else if account.spent.zip(account.reserved, u64::saturating_add).reaches(limits) {
            return Ok(None);
        }
        let after =
            Account { reserved: account.reserved.zip(most, u64::saturating_add), ..*account };
        self.write(&after).map_err(|_| SpendingError::Unwritable)?;
        *account = after;
        Ok(Some(Reservation {
            spending: self,
            reserved: most,
            charged: Amount::default(),
            context: 0,
        }))
    }

    fn write(&self, Account { spent, reserved, largest_context }: &Account) -> io::Result<()> {
        let figures = [
            spent.tokens,
            spent.microdollars,
            reserved.tokens,
            reserved.microdollars,
            *largest_context,
        ];
        self.file.write_all_at(figures.map(u64::to_be_bytes).as_flattened(), 0)
    }
}

impl Account {
    /// A new file holds nothing. A damaged file counts as limits that are used up.
    fn read(bytes: &[u8]) -> Self {
        let amount = |tokens, microdollars| Amount {
            tokens: u64::from_be_bytes(tokens),
            microdollars: u64::from_be_bytes(microdollars),
        };
        match bytes.as_chunks() {
            ([], []) => Self::default(),
            (&[tokens, cost, reserved_tokens, reserved_cost, context], []) => Self {
                spent: amount(tokens, cost),
                reserved: amount(reserved_tokens, reserved_cost),
                largest_context: u64::from_be_bytes(context),
            },
            _ => Self { spent: Amount::UNLIMITED, ..Self::default() },
        }
    }
}

impl Amount {
    pub(crate) const UNLIMITED: Self = Self { tokens: u64::MAX, microdollars: u64::MAX };

    fn reaches(self, limits: Self) -> bool {
        let reaches = |amount, limit| limit != u64::MAX && amount >= limit;
        reaches(self.tokens, limits.tokens) || reaches(self.microdollars, limits.microdollars)
    }

    fn bounded(self) -> Self {
        self.zip(Self { tokens: MAX_OF_ONE_CALL, microdollars: MAX_OF_ONE_CALL }, u64::min)
    }

    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: join(self.tokens, other.tokens),
            microdollars: join(self.microdollars, other.microdollars),
        }
    }
}

impl Reservation {
    /// Sets what the call has cost, and from how many tokens of `context` a later one can continue.
    pub(crate) fn charge(&mut self, amount: Amount, context: u64) {
        self.charged = amount.bounded();
        self.context = context;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut account = lock(&self.spending.account);
        account.reserved = account.reserved.zip(self.reserved, u64::saturating_sub);
        account.spent = account.spent.zip(self.charged, u64::saturating_add);
        account.largest_context = account.largest_context.max(self.context);
        // If this fails, the file still has the reservation, and the next call is refused.
        let _ = self.spending.write(&account);
        self.spending.settled.notify_waiters();
    }
}
