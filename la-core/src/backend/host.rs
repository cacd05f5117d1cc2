//! Host access for portable kernel bodies. Every byte is counted as portable traffic.
//!
//! The `reach` forms are for work that la-core does on behalf of tuned backends too. They count only what they copy.

use std::borrow::Cow;
use std::ops::Range;

use super::{Layout, Operand, Target, host_zeros};
use crate::{Buffer, Context, Element, Result};

impl<E: Element, C: Context> Buffer<E, C> {
    /// The elements in `range`, on the host.
    pub(crate) fn host(&self, range: Range<usize>) -> Result<Cow<'_, [E]>> {
        self.context().meter().count_portable::<E>(range.len());
        if let Some(all) = self.as_slice() {
            return Ok(Cow::Borrowed(&all[range]));
        }
        let mut host = host_zeros(range.len())?;
        self.context().read(self.storage(), range.start, &mut host)?;
        Ok(Cow::Owned(host))
    }

    /// The elements in `range`, to be changed on the host and then committed.
    pub(crate) fn host_mut(&mut self, range: Range<usize>) -> Result<HostMut<'_, E, C>> {
        self.make_writable()?;
        let copy = if self.as_mut_slice().is_some() { None } else { Some(self.host(range.clone())?.into_owned()) };
        self.context().meter().count_portable::<E>(range.len());
        Ok(HostMut { layout: Layout::dense(range.len(), 1), buffer: self, range, copy })
    }

    /// [`host`](Self::host), uncounted if the elements are there already.
    pub(crate) fn reach(&self, range: Range<usize>) -> Result<Cow<'_, [E]>> {
        match self.as_slice() {
            Some(all) => Ok(Cow::Borrowed(&all[range])),
            None => self.host(range),
        }
    }

    /// [`host_mut`](Self::host_mut), uncounted if the elements are there already.
    pub(crate) fn reach_mut(&mut self, range: Range<usize>) -> Result<HostMut<'_, E, C>> {
        self.make_writable()?;
        if self.as_mut_slice().is_none() {
            return self.host_mut(range);
        }
        Ok(HostMut { layout: Layout::dense(range.len(), 1), buffer: self, range, copy: None })
    }
}

/// An operand's lanes on the host.
pub(crate) struct Host<'a, E: Element> {
    values: Cow<'a, [E]>,
    layout: Layout,
}

impl<'a, E: Element> Host<'a, E> {
    /// One lane that every lane of the operation reads.
    pub(crate) fn shared(values: &'a [E]) -> Self {
        Self { values: Cow::Borrowed(values), layout: Layout { repeat: usize::MAX, ..Layout::dense(values.len(), 1) } }
    }

    /// The elements that lane `lane` of the operation reads.
    pub(crate) fn lane(&self, lane: usize) -> &[E] {
        &self.values[self.layout.lane(lane)]
    }
}

/// A target's lanes on the host. Changes may be lost without [`commit`](Self::commit).
#[must_use]
pub(crate) struct HostMut<'a, E: Element, C: Context> {
    buffer: &'a mut Buffer<E, C>,
    range: Range<usize>,
    copy: Option<Vec<E>>,
    layout: Layout,
}

impl<E: Element, C: Context> HostMut<'_, E, C> {
    /// Everything from the first element to the last.
    pub(crate) fn all(&mut self) -> &mut [E] {
        match &mut self.copy {
            Some(copy) => copy,
            None => &mut self.buffer.as_mut_slice().unwrap_or_default()[self.range.clone()],
        }
    }

    pub(crate) fn lane(&mut self, lane: usize) -> &mut [E] {
        let range = self.layout.lane(lane);
        &mut self.all()[range]
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.copy.map_or(Ok(()), |copy| self.buffer.write_uncounted(self.range.start, &copy))
    }
}

impl<'a, E: Element, C: Context> Operand<'a, E, C> {
    pub(crate) fn host(&self) -> Result<Host<'a, E>> {
        Ok(Host { values: self.buffer.host(self.layout.span())?, layout: Layout { offset: 0, ..self.layout } })
    }

    pub(crate) fn reach(&self) -> Result<Host<'a, E>> {
        Ok(Host { values: self.buffer.reach(self.layout.span())?, layout: Layout { offset: 0, ..self.layout } })
    }
}

impl<'a, E: Element, C: Context> Target<'a, E, C> {
    pub(crate) fn host(self) -> Result<HostMut<'a, E, C>> {
        let layout = Layout { offset: 0, ..self.layout };
        Ok(HostMut { layout, ..self.buffer.host_mut(self.layout.span())? })
    }

    pub(crate) fn reach(self) -> Result<HostMut<'a, E, C>> {
        let layout = Layout { offset: 0, ..self.layout };
        Ok(HostMut { layout, ..self.buffer.reach_mut(self.layout.span())? })
    }

    /// Calls `change` with each lane's index and elements.
    pub(crate) fn update(self, mut change: impl FnMut(usize, &mut [E])) -> Result<()> {
        let lanes = self.layout.lanes;
        let mut host = self.host()?;
        (0..lanes).for_each(|lane| change(lane, host.lane(lane)));
        host.commit()
    }
}
