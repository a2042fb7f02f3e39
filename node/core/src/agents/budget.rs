//! What each Bedo has spent lately, and the limits that stop a runaway.

use std::time::Duration;

use bedo_api::{Code, Error, Result};
use bedo_proto::{Name, Time, step::Usage};

use crate::{engine::Tx, store::Db};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
const THREADS_AN_HOUR: i64 = 6;
/// Costs are stored in millionths.
pub const MICRO: f64 = 1e6;

const TURN: &str = "turn";
const COST: &str = "cost";
const TOKENS: &str = "tokens";
const THREAD: &str = "thread";

fn spent(tx: &Tx, bedo: &Name, what: &str, within: Duration) -> Result<i64> {
    let sql = "SELECT CAST(total(amount) AS INTEGER) FROM spending \
               WHERE bedo = ? AND what = ? AND at BETWEEN ? AND ?";
    tx.db.number(sql, &[bedo, &what, &(tx.now - within), &tx.now])
}

fn spend(tx: &Tx, bedo: &Name, what: &str, amount: i64) -> Result<()> {
    tx.db.run(
        "DELETE FROM spending WHERE bedo = ? AND what = ? AND at < ?",
        &[bedo, &what, &(tx.now - DAY)],
    )?;
    tx.db
        .run("INSERT INTO spending VALUES (?, ?, ?, ?)", &[bedo, &what, &tx.now, &amount])
        .map(drop)
}

/// Charges one turn to the budget, or returns why it is spent, worded to follow the machine's name.
pub fn take_turn(tx: &Tx, bedo: &Name) -> Result<Result<(), String>> {
    let budget = &tx.config.budget;
    let over = |limit: String, key: &str| {
        Ok(Err(format!(
            "gives @{bedo} a budget of {limit} in 24 hours, and it is spent; \
             raise `budget.{key}` there, or wait"
        )))
    };
    if spent(tx, bedo, TURN, DAY)? >= budget.turns.into() {
        return over(format!("{} turns", budget.turns), "turns");
    }
    let cost = spent(tx, bedo, COST, DAY)?;
    if cost > 0 && cost as f64 >= budget.cost * MICRO {
        return over(format!("{} in costs", budget.cost), "cost");
    }
    if let Some(limit) = budget.tokens
        && spent(tx, bedo, TOKENS, DAY)?.unsigned_abs() >= limit.max(1)
    {
        return over(format!("{limit} tokens"), "tokens");
    }
    spend(tx, bedo, TURN, 1).map(Ok)
}

pub fn last_turn(db: &Db, bedo: &Name) -> Result<Option<Time>> {
    Ok(db
        .one("SELECT max(at) FROM spending WHERE bedo = ? AND what = ?", &[bedo, &TURN])?
        .flatten())
}

pub fn charge(tx: &Tx, bedo: &Name, usage: Usage) -> Result<()> {
    if let Some(cost) = usage.cost {
        spend(tx, bedo, COST, (cost * MICRO).round() as i64)?;
    }
    usage
        .tokens
        .map_or(Ok(()), |tokens| spend(tx, bedo, TOKENS, tokens.try_into().unwrap_or(i64::MAX)))
}

pub fn take_thread(tx: &Tx, bedo: &Name) -> Result<()> {
    if spent(tx, bedo, THREAD, HOUR)? >= THREADS_AN_HOUR {
        let message = format!(
            "@{bedo} has started {THREADS_AN_HOUR} threads within an hour, which is the limit"
        );
        return Err(Error::new(
            Code::LimitReached,
            message,
            "use one of those threads, or ask a person to start one",
        ));
    }
    spend(tx, bedo, THREAD, 1)
}
