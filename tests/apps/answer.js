export default 'Older than the town';
