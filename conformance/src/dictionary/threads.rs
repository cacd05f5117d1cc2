//! A group whose ranks are threads.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use la_core::{Buffer, Context, Error, Result};
use la_sae::ProcessGroup;

struct Rank {
    rank: usize,
    to: Vec<Sender<Vec<f32>>>,
    from: Mutex<Vec<Receiver<Vec<f32>>>>,
}

impl Rank {
    fn exchange<C: Context>(&self, values: &Buffer<f32, C>) -> Result<Vec<Vec<f32>>> {
        let (values, ended) = (values.to_vec()?, || Error::invalid("a collective", "another rank has ended"));
        self.to.iter().try_for_each(|rank| rank.send(values.clone()).map_err(|_| ended()))?;
        self.from.lock().map_err(|_| ended())?.iter().map(|rank| rank.recv().map_err(|_| ended())).collect()
    }
}

impl<C: Context> ProcessGroup<C> for Rank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn all_reduce(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        let all = self.exchange(&values)?;
        Buffer::from_vec(values.context(), (0..values.len()).map(|at| all.iter().map(|own| own[at]).sum()).collect())
    }

    fn all_gather(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        Buffer::from_vec(values.context(), self.exchange(&values)?.concat())
    }
}

/// What `work` returns on each of so many ranks.
pub(super) fn on_ranks<C: Context, R: Send>(
    size: usize,
    work: impl Fn(Arc<dyn ProcessGroup<C>>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut senders: Vec<Vec<_>> = vec![Vec::new(); size];
    let mut connect = || {
        senders
            .iter_mut()
            .map(|to| {
                let (sender, receiver) = channel();
                to.push(sender);
                receiver
            })
            .collect()
    };
    let receivers: Vec<Vec<_>> = (0..size).map(|_| connect()).collect();
    std::thread::scope(|scope| {
        let ranks = senders.into_iter().zip(receivers).enumerate().map(|(rank, (to, from))| Rank {
            rank,
            to,
            from: from.into(),
        });
        let threads: Vec<_> = ranks.map(|rank| scope.spawn(|| work(Arc::new(rank)))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no rank panics")).collect()
    })
}
