//! The one table of operations, and the dispatcher, which alone deals with identity and `--idem`.

use std::sync::Arc;

use bedo_api::{
    Call, Callers, Code, Error, Operation, Result, bedos, code, doctor, fleet, inbox, node,
    reservations, rights, tasks, threads, web, workflows,
};
use bedo_proto::{Digest, Time};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    access::{Caller, Claim},
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Step, Wait},
    },
    store::{Cbor, Db},
};

const MAX_IDEM_KEY: usize = 512;

fn read_args<O: Operation>(args: Value) -> Result<O> {
    serde_json::from_value(args).map_err(Error::bad_call)
}

type StepFn = fn(&mut Node, &mut Tx, &Caller, Value, Option<String>) -> Result<Value>;
type WaitFn =
    fn(Arc<Runtime>, Caller, Value, mpsc::Sender<Vec<u8>>) -> BoxFuture<'static, Result<Value>>;

enum Handler {
    Step(StepFn, usize),
    Wait(WaitFn),
}

struct Entry {
    name: &'static str,
    callers: Callers,
    handler: Handler,
}

const fn step<O: Step>() -> Entry {
    Entry { name: O::NAME, callers: O::CALLERS, handler: Handler::Step(run_once::<O>, O::SPREAD) }
}

const fn wait<O: Wait>() -> Entry {
    let run: WaitFn = |runtime, caller, args, lines| {
        Box::pin(async {
            let output = read_args::<O>(args)?.run(runtime, caller, Items::new(lines)).await?;
            Ok(serde_json::to_value(output)?)
        })
    };
    Entry { name: O::NAME, callers: O::CALLERS, handler: Handler::Wait(run) }
}

static TABLE: &[Entry] = &[
    step::<node::GetStatus>(),
    wait::<node::Stop>(),
    step::<node::ShowConfig>(),
    step::<node::SetConfig>(),
    wait::<node::Watch>(),
    wait::<doctor::Diagnose>(),
    wait::<fleet::Connect>(),
    wait::<web::OpenPage>(),
    wait::<web::ClosePage>(),
    wait::<web::ReadWindow>(),
    step::<web::GetReach>(),
    step::<web::ListWriting>(),
    step::<web::ListFarBehind>(),
    wait::<web::ReadTail>(),
    wait::<web::ReadDiff>(),
    wait::<web::ReadSheet>(),
    step::<fleet::GetBoard>(),
    wait::<fleet::WaitForFleet>(),
    step::<fleet::GetTags>(),
    step::<fleet::ChangeTags>(),
    step::<fleet::PinTag>(),
    step::<fleet::NewInvite>(),
    step::<fleet::ListInvites>(),
    step::<fleet::RevokeInvite>(),
    step::<fleet::RemoveMachine>(),
    step::<fleet::SetRole>(),
    step::<fleet::Leave>(),
    step::<fleet::Recover>(),
    step::<threads::NewThread>(),
    step::<threads::EditThread>(),
    step::<threads::ForkThread>(),
    step::<threads::ShowThread>(),
    step::<threads::SaveThread>(),
    step::<threads::ListThreads>(),
    step::<threads::PostNotice>(),
    step::<threads::ShareLink>(),
    step::<threads::Say>(),
    step::<threads::SayMany>(),
    wait::<threads::Read>(),
    wait::<threads::Search>(),
    step::<tasks::Exec>(),
    step::<tasks::Handoff>(),
    step::<tasks::ManageMachine>(),
    step::<tasks::ListTasks>(),
    step::<tasks::ShowTask>(),
    wait::<tasks::WaitForTasks>(),
    step::<tasks::CancelTask>(),
    step::<tasks::AbandonTask>(),
    step::<tasks::RetryTask>(),
    wait::<tasks::ReadOutput>(),
    step::<rights::NewGrant>(),
    step::<rights::ListGrants>(),
    step::<rights::RevokeGrant>(),
    step::<rights::ListCards>(),
    step::<rights::AnswerCard>(),
    step::<rights::ShowCard>(),
    step::<rights::GetAudit>(),
    step::<bedos::ListBedos>(),
    step::<bedos::Recruit>(),
    step::<bedos::Retire>(),
    step::<bedos::SetStatusLine>(),
    step::<bedos::ListLoadouts>(),
    step::<bedos::FindBedo>(),
    wait::<inbox::Register>(),
    step::<inbox::Unregister>(),
    step::<inbox::FindRegistered>(),
    wait::<inbox::AwaitNews>(),
    wait::<inbox::ReadInbox>(),
    step::<inbox::ReceiveTask>(),
    wait::<inbox::StartTask>(),
    wait::<inbox::EndTask>(),
    step::<inbox::AskSender>(),
    step::<inbox::SendLetter>(),
    step::<inbox::Acknowledge>(),
    step::<inbox::Spawn>(),
    wait::<inbox::OpenPane>(),
    wait::<inbox::AwaitReady>(),
    step::<inbox::Ready>(),
    step::<inbox::AskToWrapUp>(),
    step::<inbox::DespawnAfter>(),
    wait::<inbox::Despawn>(),
    wait::<reservations::Locate>(),
    step::<reservations::Reserve>(),
    step::<reservations::Release>(),
    step::<reservations::ListReservations>(),
    step::<reservations::CheckFiles>(),
    step::<workflows::StartWorkflow>(),
    step::<workflows::ShowWorkflow>(),
    step::<workflows::ListWorkflows>(),
    wait::<workflows::WaitForWorkflow>(),
    step::<workflows::CancelWorkflow>(),
    wait::<workflows::ApplyWorkflow>(),
    wait::<code::TakeSnapshot>(),
    wait::<code::CheckBase>(),
    wait::<code::Tidy>(),
    wait::<code::ApplyTask>(),
    step::<code::FindArtifacts>(),
    wait::<code::Propose>(),
    step::<code::ListSkills>(),
    step::<code::ShareSkill>(),
];

fn find(name: &str) -> Result<&'static Entry> {
    TABLE.iter().find(|entry| entry.name == name).ok_or_else(|| {
        let hint = "if bedo was upgraded, restart the node: `bedo down && bedo up`";
        Error::new(Code::Usage, format!("the running node has no operation `{name}`"), hint)
    })
}

pub async fn dispatch(
    runtime: Arc<Runtime>,
    call: Call,
    ancestor: Option<String>,
    lines: mpsc::Sender<Vec<u8>>,
) -> Result<Value> {
    let entry = find(&call.op)?;
    let claim = Claim { identity: call.identity.clone(), ancestor };
    match entry.handler {
        Handler::Step(_, spread) => {
            let output =
                runtime.engine.run(move |node, tx| run_step(node, tx, &claim, call)).await?;
            runtime.spread(spread).await;
            Ok(output)
        }
        Handler::Wait(run) => {
            let caller = runtime
                .engine
                .run(move |node, tx| Caller::identify(node, tx, &claim, entry.callers))
                .await?;
            run(runtime, caller, call.args, lines).await
        }
    }
}

pub fn run_step(node: &mut Node, tx: &mut Tx, claim: &Claim, call: Call) -> Result<Value> {
    let entry = find(&call.op)?;
    let Handler::Step(run, _) = entry.handler else {
        return Err(Error::internal("not a single step"));
    };
    let caller = Caller::identify(node, tx, claim, entry.callers)?;
    run(node, tx, &caller, call.args, call.idem)
}

/// The key is stored in the transaction that does the work, so both happen or neither.
fn run_once<O: Step>(
    node: &mut Node,
    tx: &mut Tx,
    caller: &Caller,
    args: Value,
    idem: Option<String>,
) -> Result<Value> {
    let Some(key) = idem else {
        return Ok(serde_json::to_value(read_args::<O>(args)?.run(node, tx, caller)?)?);
    };
    if key.is_empty() || key.len() > MAX_IDEM_KEY {
        return Err(Error::invalid(
            format!("an --idem key has 1 to {MAX_IDEM_KEY} bytes"),
            "a UUID makes a good one",
        ));
    }
    let mut essence = args.clone();
    O::essence(&mut essence);
    let call =
        Digest::derive("call", &[&serde_json::to_vec(&(O::NAME, &caller.cause.bedo, essence))?]);
    match tx
        .db
        .one::<(Digest, Cbor<String>)>("SELECT call, output FROM idem WHERE key = ?", &[&key])?
    {
        Some((first, Cbor(output))) if first == call => Ok(serde_json::from_str(&output)?),
        Some(_) => {
            let message = format!("the --idem key `{key}` was used for a different request");
            Err(Error::new(
                Code::IdemConflict,
                message,
                "nothing was done; use a new key for new work",
            ))
        }
        None => {
            let output = run_once::<O>(node, tx, caller, args, None)?;
            tx.db.run(
                "INSERT INTO idem VALUES (?, ?, ?, ?)",
                &[&key, &call, &Cbor(output.to_string()), &tx.now],
            )?;
            Ok(output)
        }
    }
}

pub fn forget_before(db: &Db, moment: Time) -> Result<()> {
    db.run("DELETE FROM idem WHERE at < ?", &[&moment]).map(drop)
}
