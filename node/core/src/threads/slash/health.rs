//! `/health`.

use bedo_api::{
    Result,
    bedos::Bedo,
    describe,
    fleet::{GetBoard, Where},
    node::{GetFreeDisk, GetStatus},
    text,
};

use super::context::Context;

/// Describes the machines of the thread's Bedos, or this one if it has none.
pub async fn health(here: &Context) -> Result<String> {
    let (node, bedos) = (here.calls.call(GetStatus).await?, here.bedos().await?);
    let mut board = here.calls.call(GetBoard(Where::default())).await?;
    board.machines.retain(|machine| here.thread.machines.contains(&machine.name.to_string()));
    let mut health = String::new();
    for machine in &board.machines {
        if !(bedos.iter().any(|bedo| bedo.machine == machine.name)
            || bedos.is_empty() && machine.local)
        {
            continue;
        }
        let free = here.calls.call(GetFreeDisk(machine.id.to_string())).await?;
        health += &if machine.local { describe::node(&node) } else { describe::machine(machine) };
        health += &format!(
            "disk:      {}\n\n",
            free.map_or("not known here".to_owned(), |free| format!("{} free", text::size(free)))
        );
    }
    health += &describe::board(&board);
    for Bedo { handle, machine, .. } in bedos.iter().filter(|bedo| bedo.loadout.is_none()) {
        health += &text::harmless(&format!(
            "{handle} has no harness: `bedo loadouts --machine {machine}` says what to install.\n"
        ));
    }
    Ok(health)
}
